from tests.support.stored import check, table, tensor

TYPES = "float32 int8 uint8 int16 int32 int64"


@table(TYPES, (3,), (2, 1), (2, 1, 3, 4))
def test_matrix_diag(dtype, form):
    check("MATRIX_DIAG", [tensor(form, dtype)], dtype)


@table(TYPES, (3, 3), (2, 2, 5), (2, 3, 4, 2))
def test_matrix_set_diag(dtype, form):
    diagonals = (*form[:-2], min(form[-2:]))
    check("MATRIX_SET_DIAG", [tensor(form, dtype), tensor(diagonals, dtype)], dtype)
