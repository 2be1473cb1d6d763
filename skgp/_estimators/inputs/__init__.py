"""Read and check what users pass: tables, targets, formulas, units and constraints."""
