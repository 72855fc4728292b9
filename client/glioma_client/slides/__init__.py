"""From slides and their feature files to what the slide predictors see."""
