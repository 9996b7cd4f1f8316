"""The observation model: which label cells were recorded, and what a blank cell says about its value.

A cell is positive with probability p = P(y | x). A positive is observed with probability a and a negative with
probability b, so the cell reads positive with probability p a, negative with (1 - p) b, and is otherwise blank.
Masking at random is the case a = b, and positive-unlabelled data is the case b = 0. docs/missingness.md has the method.

`fitting.fit_observed` wraps a learner, `model.ObservationModel` holds the fitted rates, and
`standalone.estimate_observation_model` estimates them without a learner.
"""
