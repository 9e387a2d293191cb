// docs/ops.md is current. If not: python3 scripts/op_reference.py > docs/ops.md

// RUN: %{python} %S/../../../scripts/op_reference.py %{llvm} > %t
// RUN: diff -u %S/../../../docs/ops.md %t
