; Vectors: lanes, shuffles, masks, reductions, and their bits in registers and in memory.
@bytes = global <16 x i8> <i8 0, i8 1, i8 2, i8 -3, i8 4, i8 5, i8 6, i8 7, i8 8, i8 9, i8 10, i8 11, i8 12, i8 13, i8 14, i8 -15>
@words = global <4 x i32> <i32 1, i32 -2, i32 3, i32 40>
@floats = global <2 x float> <float 1.5, float -4.0>
@nibbles = global <4 x i4> <i4 1, i4 2, i4 3, i4 -1>
@two = global i32 2
@room = global [2 x i64] [i64 -1, i64 -1], align 16

define i32 @main() {
  %bytes = load volatile <16 x i8>, ptr @bytes
  %words = load volatile <4 x i32>, ptr @words
  %floats = load volatile <2 x float>, ptr @floats
  %two = load volatile i32, ptr @two

  %negative = icmp slt <16 x i8> %bytes, zeroinitializer
  %mask = bitcast <16 x i1> %negative to i16
  %mask.32 = zext i16 %mask to i32
  call void @expect32(i32 %mask.32, i32 u0x8008)
  %again = bitcast i16 %mask to <16 x i1>
  %wrapped = add <16 x i8> %bytes, splat (i8 -1)
  %chosen = select <16 x i1> %again, <16 x i8> splat (i8 127), <16 x i8> %wrapped
  %halves = bitcast <16 x i8> %chosen to <2 x i64>
  %low = extractelement <2 x i64> %halves, i32 0
  call void @expect(i64 %low, i64 u0x060504037F0100FF)
  %whole = bitcast <2 x i64> %halves to i128
  %middle = lshr i128 %whole, 56
  %triples.bits = trunc i128 %middle to i72
  %triples = bitcast i72 %triples.bits to <3 x i24>
  store <3 x i24> %triples, ptr @room
  call void @expect_at(ptr getelementptr (i8, ptr @room, i64 2), i64 u0xFF7F0D0C0B0A0908)

  %third = extractelement <4 x i32> %words, i32 %two
  call void @expect32(i32 %third, i32 3)
  %changed = insertelement <4 x i32> %words, i32 7, i32 %two
  %shuffled = shufflevector <4 x i32> %changed, <4 x i32> %words, <2 x i32> <i32 2, i32 5>
  %shuffled.bits = bitcast <2 x i32> %shuffled to i64
  call void @expect(i64 %shuffled.bits, i64 u0xFFFFFFFE00000007)
  %narrow = trunc <4 x i32> %words to <4 x i16>
  %shifted = ashr <4 x i16> %narrow, <i16 0, i16 1, i16 1, i16 3>
  %least = call <4 x i16> @llvm.umin.v4i16(<4 x i16> %shifted, <4 x i16> splat (i16 256))
  %least.bits = bitcast <4 x i16> %least to i64
  call void @expect(i64 %least.bits, i64 u0x0005000101000001)

  %sum = call i32 @llvm.vector.reduce.add.v4i32(<4 x i32> %words)
  call void @expect32(i32 %sum, i32 42)
  %smallest = call i8 @llvm.vector.reduce.smin.v16i8(<16 x i8> %bytes)
  call void @expect8(i8 %smallest, i8 -15)
  %any = call i1 @llvm.vector.reduce.or.v16i1(<16 x i1> %negative)
  call void @expect_true(i1 %any)
  %doubles = fpext <2 x float> %floats to <2 x double>
  %total = call double @llvm.vector.reduce.fadd.v2f64(double 10.0, <2 x double> %doubles)
  call void @expect_double(double %total, double 7.5)
  %floors = call <2 x double> @llvm.floor.v2f64(<2 x double> %doubles)
  %greatest = call double @llvm.vector.reduce.fmax.v2f64(<2 x double> %floors)
  call void @expect_double(double %greatest, double 1.0)
  %squares = call <2 x float> @square(<2 x float> %floats)
  %squares.bits = bitcast <2 x float> %squares to i64
  call void @expect(i64 %squares.bits, i64 u0x4180000040100000)

  %nibbles = load volatile <4 x i4>, ptr @nibbles
  %next = add <4 x i4> %nibbles, splat (i4 1)
  store i64 -1, ptr @room
  store <4 x i4> %next, ptr @room
  call void @expect_at(ptr @room, i64 u0xFFFFFFFFFFFF0432)
  store <4 x i8> <i8 1, i8 2, i8 3, i8 4>, ptr @room
  call void @expect_at(ptr @room, i64 u0xFFFFFFFF04030201)

  %pointers = getelementptr i32, ptr @words, <2 x i32> %shuffled
  %pointer = extractelement <2 x ptr> %pointers, i64 1
  %is_before = icmp eq ptr %pointer, getelementptr (i8, ptr @words, i64 -8)
  call void @expect_true(i1 %is_before)
  %doubled = call fastcc <4 x i32> @double(<4 x i32> %words)
  %last = extractelement <4 x i32> %doubled, i8 3
  call void @expect32(i32 %last, i32 80)
  ret i32 0
}

define <2 x float> @square(<2 x float> %v) {
  %r = fmul <2 x float> %v, %v
  ret <2 x float> %r
}

define internal fastcc <4 x i32> @double(<4 x i32> %v) {
  %r = shl <4 x i32> %v, splat (i32 1)
  ret <4 x i32> %r
}

declare void @expect(i64, i64)
declare void @expect32(i32, i32)
declare void @expect8(i8, i8)
declare void @expect_true(i1)
declare void @expect_double(double, double)
declare void @expect_at(ptr, i64)
declare <4 x i16> @llvm.umin.v4i16(<4 x i16>, <4 x i16>)
declare <2 x double> @llvm.floor.v2f64(<2 x double>)
declare i32 @llvm.vector.reduce.add.v4i32(<4 x i32>)
declare i8 @llvm.vector.reduce.smin.v16i8(<16 x i8>)
declare i1 @llvm.vector.reduce.or.v16i1(<16 x i1>)
declare double @llvm.vector.reduce.fadd.v2f64(double, <2 x double>)
declare double @llvm.vector.reduce.fmax.v2f64(<2 x double>)
