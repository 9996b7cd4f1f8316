"""Quinlan's C4.5 for two classes, with the defaults of Weka's J48."""
