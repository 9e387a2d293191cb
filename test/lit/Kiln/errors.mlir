// RUN: kiln-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{'i4' is not an element type of kiln}}
func.func private @element_type(!kiln.tensor<[4], i4>)

// -----

// expected-error @below {{shape [-1] has a negative size}}
func.func private @negative_size(!kiln.tensor<[2 - 3], f32>)

// -----

// expected-error @below {{expected a size}}
func.func private @missing_size(!kiln.tensor<[2*], f32>)

// -----

func.func @constant_kind() {
  // expected-error @below {{expected a number or dense elements of one of kiln's element types}}
  %0 = kiln.constant 1 : i4 -> !kiln.tensor<[4], f32>
  return
}

// -----

func.func @constant_type() {
  // expected-error @below {{needs dense elements of type 'f32'}}
  %0 = kiln.constant 1 : i32 -> !kiln.tensor<[4], f32>
  return
}

// -----

func.func @constant_shape() {
  // expected-error @below {{has a value of shape [2] but a result of shape [4]}}
  %0 = "kiln.constant"() {value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> !kiln.tensor<[4], f32>
  return
}

// -----

func.func @symbolic_weight() {
  // expected-error @below {{cannot have a symbolic shape}}
  %0 = kiln.weight "w" : !kiln.tensor<[n], f32>
  return
}

// -----

!a = !kiln.tensor<[3], i64>
func.func @operand_kind(%a: !a) {
  // expected-error @below {{must be float tensor}}
  %0 = kiln.exp %a : !a
  return
}

// -----

!a = !kiln.tensor<[4], f32>
func.func @elementwise_shape(%a: !a) {
  // expected-error @below {{operand has shape [4], but [5] is expected}}
  %0 = kiln.convert %a : !a -> !kiln.tensor<[5], i32>
  return
}

// -----

func.func @size() {
  // expected-error @below {{result has shape [3], but [] is expected}}
  %0 = kiln.size n : !kiln.tensor<[3], i64>
  return
}

// -----

func.func @iota() {
  // expected-error @below {{must have a result of rank 1}}
  %0 = kiln.iota : !kiln.tensor<[2, 2], i64>
  return
}

// -----

!a = !kiln.tensor<[], f32>
func.func @broadcast_axes(%a: !a) {
  // expected-error @below {{needs increasing axes below the rank 2, but has [1, 0]}}
  %0 = kiln.broadcast %a along [1, 0] : !a -> !kiln.tensor<[2, 4], f32>
  return
}

// -----

!a = !kiln.tensor<[1], f32>
func.func @broadcast_stretches(%a: !a) {
  // expected-error @below {{input has shape [1], but [4] is expected}}
  %0 = kiln.broadcast %a along [0] : !a -> !kiln.tensor<[2, 4], f32>
  return
}

// -----

!a = !kiln.tensor<[4], f32>
func.func @reshape_count(%a: !a) {
  // expected-error @below {{changes the number of elements from 4 to 8}}
  %0 = kiln.reshape %a : !a -> !kiln.tensor<[2, 4], f32>
  return
}

// -----

!a = !kiln.tensor<[4], f32>
func.func @reshape_type(%a: !a) {
  // expected-error @below {{has an operand of element type 'f32' but a result of 'i32'}}
  %0 = kiln.reshape %a : !a -> !kiln.tensor<[4], i32>
  return
}

// -----

!a = !kiln.tensor<[2, 4], f32>
func.func @permutation(%a: !a) {
  // expected-error @below {{needs a permutation of 2 axes, but has [1, 1]}}
  %0 = kiln.transpose %a by [1, 1] : !a -> !a
  return
}

// -----

!a = !kiln.tensor<[2, 4], f32>
func.func @transpose_shape(%a: !a) {
  // expected-error @below {{result has shape [2, 4], but [4, 2] is expected}}
  %0 = kiln.transpose %a by [1, 0] : !a -> !a
  return
}

// -----

!a = !kiln.tensor<[2, 4], f32>
func.func @slice_rank(%a: !a) {
  // expected-error @below {{needs a start, a step and a size for each of 2 axes}}
  %0 = kiln.slice %a from [0] step [1] : !a -> !a
  return
}

// -----

!a = !kiln.tensor<[4], f32>
func.func @slice_step(%a: !a) {
  // expected-error @below {{has a step of zero}}
  %0 = kiln.slice %a from [0] step [0] : !a -> !a
  return
}

// -----

!a = !kiln.tensor<[4], f32>
func.func @slice_range(%a: !a) {
  // expected-error @below {{reads element 4 of an axis of size 4}}
  %0 = kiln.slice %a from [1] step [1] : !a -> !a
  return
}

// -----

!a = !kiln.tensor<[2, 4], f32>
!b = !kiln.tensor<[], f32>
func.func @pad_rank(%a: !a, %b: !b) {
  // expected-error @below {{needs 2 padding amounts, but has [0]}}
  %0 = kiln.pad %a, %b low [0] high [0] : (!a, !b) -> !a
  return
}

// -----

!a = !kiln.tensor<[4], f32>
!b = !kiln.tensor<[], f32>
func.func @pad_negative(%a: !a, %b: !b) {
  // expected-error @below {{has negative padding [-1]}}
  %0 = kiln.pad %a, %b low [-1] high [1] : (!a, !b) -> !a
  return
}

// -----

!a = !kiln.tensor<[4], f32>
func.func @pad_value(%a: !a) {
  // expected-error @below {{value has shape [4], but [] is expected}}
  %0 = kiln.pad %a, %a low [0] high [0] : (!a, !a) -> !a
  return
}

// -----

func.func @concat_nothing() {
  // expected-error @below {{needs an input}}
  %0 = "kiln.concat"() {axis = 0} : () -> !kiln.tensor<[4], f32>
  return
}

// -----

!a = !kiln.tensor<[2, 4], f32>
!b = !kiln.tensor<[2, 3], f32>
func.func @concat_shape(%a: !a, %b: !b) {
  // expected-error @below {{input has shape [2, 3], but [2, 4] is expected}}
  %0 = kiln.concat %a, %b along 0 : (!a, !b) -> !kiln.tensor<[4, 4], f32>
  return
}

// -----

!a = !kiln.tensor<[2, 4], f32>
!b = !kiln.tensor<[3], i64>
func.func @gather_batch(%a: !a, %b: !b) {
  // expected-error @below {{needs input and indices to share 1 leading axes, all before axis 1}}
  %0 = kiln.gather %a[%b] along 1 batch 1 : (!a, !b) -> !a
  return
}

// -----

!a = !kiln.tensor<[4], f32>
!b = !kiln.tensor<[3], i64>
func.func @scatter_updates(%a: !a, %b: !b) {
  // expected-error @below {{updates has shape [4], but [3] is expected}}
  %0 = kiln.scatter %a[%b], %a along 0 batch 0 : (!a, !b, !a) -> !a
  return
}

// -----

!a = !kiln.tensor<[4], f32>
func.func @argsort(%a: !a) {
  // expected-error @below {{needs an axis to sort, and an i64 result}}
  %0 = kiln.argsort %a : !a -> !a
  return
}

// -----

!a = !kiln.tensor<[4], i1>
func.func @reduce_bool(%a: !a) {
  // expected-error @below {{combines bool only with max or min}}
  %0 = kiln.reduce add %a along [0] : !a -> !kiln.tensor<[], i1>
  return
}

// -----

!a = !kiln.tensor<[4], f32>
func.func @cumulate(%a: !a) {
  // expected-error @below {{needs increasing axes below the rank 1, but has [1]}}
  %0 = kiln.cumulate add %a along 1 : !a
  return
}

// -----

!a = !kiln.tensor<[4], f32>
func.func @dot_rank(%a: !a) {
  // expected-error @below {{cannot multiply [4] by [4]}}
  %0 = kiln.dot %a, %a : (!a, !a) -> !a
  return
}

// -----

!a = !kiln.tensor<[2, 4], f32>
func.func @dot_depth(%a: !a) {
  // expected-error @below {{rhs has shape [2, 4], but [4, 4] is expected}}
  %0 = kiln.dot %a, %a : (!a, !a) -> !a
  return
}

// -----

!a = !kiln.tensor<[1, 4, 2], f32>
!b = !kiln.tensor<[1, 1, 3, 2], f32>
func.func @conv_filter(%a: !a, %b: !b) {
  // expected-error @below {{cannot apply a filter of shape [1, 1, 3, 2] to an input of shape [1, 4, 2]}}
  %0 = kiln.conv %a, %b strides [1] dilations [1] low [0] high [0] : (!a, !b) -> !a
  return
}

// -----

!a = !kiln.tensor<[1, 4, 2], f32>
func.func @window(%a: !a) {
  // expected-error @below {{needs one or more spatial axes, with a positive stride and dilation for each}}
  %0 = kiln.pool max %a sizes [1] strides [0] dilations [1] low [0] high [0] : (!a) -> !a
  return
}

// -----

!a = !kiln.tensor<[1, 4, 2], f32>
func.func @pool_size(%a: !a) {
  // expected-error @below {{needs a positive size for each of 1 spatial axes}}
  %0 = kiln.pool max %a sizes [0] strides [1] dilations [1] low [0] high [0] : (!a) -> !a
  return
}

// -----

!a = !kiln.tensor<[4], f32>
func.func @softmax(%a: !a) {
  // expected-error @below {{needs increasing axes below the rank 1, but has [-1]}}
  %0 = kiln.softmax %a along [-1] : !a
  return
}

// -----

!a = !kiln.tensor<[2, 4], f32>
!b = !kiln.tensor<[4], f32>
func.func @batch_norm(%a: !a, %b: !b) {
  // expected-error @below {{scale has shape [4], but [2] is expected}}
  %0 = kiln.batch_norm %a, %b, %b, %b, %b along 0 epsilon 1.0 : !a, !b
  return
}

// -----

!a = !kiln.tensor<[4], f32>
func.func @attention_rank(%a: !a) {
  // expected-error @below {{needs operands of rank 2 or more}}
  %0 = kiln.attention %a, %a, %a scale 1.0 : (!a, !a, !a) -> !a
  return
}

// -----

!a = !kiln.tensor<[2, 4], f32>
func.func @attention_bias(%a: !a) {
  // expected-error @below {{bias has shape [2, 4], but [2, 2] is expected}}
  %0 = kiln.attention %a, %a, %a bias %a scale 1.0 : (!a, !a, !a, !a) -> !a
  return
}

// -----

!a = !kiln.tensor<[4], i1>
func.func @check(%a: !a) {
  // expected-error @below {{operand has shape [4], but [] is expected}}
  kiln.check %a else "" [] : !a
  return
}

// -----

!a = !kiln.tensor<[4], f32>
func.func @pack_width(%a: !a) {
  // expected-error @below {{needs panels of a constant, positive width}}
  %0 = kiln.pack %a batch 0 : !a -> !kiln.tensor<[1, n], f32>
  return
}

// -----

!a = !kiln.tensor<[2, 4], f32>
func.func @unpack_shape(%a: !a) {
  // expected-error @below {{packed tensor has shape [2, 4], but [1, 4] is expected}}
  %0 = kiln.unpack %a batch 0 : !a -> !kiln.tensor<[4], f32>
  return
}

// -----

!a = !kiln.tensor<[4], f32>
!b = !kiln.tensor<[2, 4], f32>
func.func @fusion_arguments(%a: !a, %b: !b) {
  // expected-error @below {{needs a body argument for each input, of its type}}
  %0 = kiln.fusion(%a) : (!a) -> !b {
  ^bb0(%x: !b):
    kiln.yield %x : !b
  }
  return
}

// -----

!a = !kiln.tensor<[4], f32>
!b = !kiln.tensor<[2, 4], f32>
func.func @fusion_result(%a: !a, %b: !b) {
  // expected-error @below {{must yield one value, of its result's type}}
  %0 = kiln.fusion(%a) : (!a) -> !b {
  ^bb0(%x: !a):
    kiln.yield %x : !a
  }
  return
}
