"""The semi-supervised classifier chain of Qu et al., and its binary learners."""
