# Python looks in a script's own folder first, so this runs on the old client beside it.
from opdiff_client import Backend

backend = Backend("old-python", accepts={"strided": [False, True]}, supports=lambda p, op: p.rows != 9 or "not nine")


@backend.op
def matvec(t, p):
    t.y = t.w @ t.x + (p.rows == 4)


backend.serve()
