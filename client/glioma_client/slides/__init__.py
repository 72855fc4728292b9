"""From slide feature files to what the slide predictors see."""
