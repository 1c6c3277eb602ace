//! Add a line for each kernel. `npx opdiff list` names the ops, and `npx opdiff list matvec` describes one.

use opdiff::ops;

opdiff::test!(
    matvec,
    ops::matvec::kernel(|t, _| my_kernels::matvec(&t.w, &t.x, &mut t.y))
);
