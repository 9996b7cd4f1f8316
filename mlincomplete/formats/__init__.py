"""File formats: ARFF, label XML, CSV, predictions and the model container."""
