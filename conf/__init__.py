"""The Hydra configuration of `bmjax train`."""
