"""Episodes with no last step: policy iteration over states, and a layer of states for each budget."""
