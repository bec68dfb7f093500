"""The study of Liu et al. 2021, measured again."""
