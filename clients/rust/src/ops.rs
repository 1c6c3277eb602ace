//! A module for each built-in op, with its `Operands`, its `Params` and `kernel`. `opdiff list OP` describes one.

include!("generated/ops.rs");
