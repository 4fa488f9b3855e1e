"""Any scikit-learn regressor as the model."""
