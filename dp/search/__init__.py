"""From any method's sweeps to the optimum: multipliers, levels and ties."""
