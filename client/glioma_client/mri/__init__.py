"""From MRI files to what the MRI predictors see."""
