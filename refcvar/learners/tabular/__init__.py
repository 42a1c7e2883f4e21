"""Our own learners, for simulators with discrete states. They have no `nu` or `lam` dynamics to trap them."""
