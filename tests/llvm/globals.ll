; Layout, initializers, linkage, constructors and thread-locals.
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-pc-linux-gnu"

%outer = type { i8, %inner, i128, x86_fp80, <3 x float> }
%inner = type <{ i8, i32, i24 }>
%unknown = type opaque
$shared = comdat any

@outer = global %outer { i8 1, %inner <{ i8 2, i32 u0x06050403, i24 -2 }>, i128 -18446744073709551617, x86_fp80 0xK4000C000000000000001, <3 x float> <float 0x7FF4000000000000, float -0.0, float undef> }
@text = private unnamed_addr constant [9 x i8] c"};\22\\\00{\FF;\00", align 1 ; } "
@"odd name" = internal global [2 x ptr] [ptr @text, ptr getelementptr inbounds ([9 x i8], ptr @text, i64 0, i64 3)]
@0 = private constant [2 x i32] [
  i32 0,
  i32 trunc (i64 sub (i64 ptrtoint (ptr @text to i64), i64 ptrtoint (ptr @0 to i64)) to i32)
]
@sparse = global { i8, [100000 x i8], i64 } { i8 1, [100000 x i8] zeroinitializer, i64 2 }
@aligned = common global i8 0, align 256
@shared = linkonce_odr hidden global i64 5, comdat
@second = alias i64, getelementptr (i8, ptr @sparse, i64 100008)
@third = internal alias i64, ptr @second
@own = thread_local(initialexec) global i64 11
@order = global i64 0
@missing = extern_weak global %unknown
@llvm.global_ctors = appending global [2 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 65535, ptr @late, ptr null }, { i32, ptr, ptr } { i32 200, ptr @early, ptr null }]
@llvm.global_dtors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 65535, ptr @finish, ptr null }]

define i32 @main() {
  call void @expect(i64 ptrtoint (ptr getelementptr (%outer, ptr null, i32 1) to i64), i64 64)
  call void @expect_at(ptr @outer, i64 u0xFFFE060504030201)
  call void @expect_at(ptr getelementptr (i8, ptr @outer, i64 24), i64 -2)
  call void @expect_at(ptr getelementptr (i8, ptr @outer, i64 34), i64 u0x4000C00000000000)
  call void @expect_at(ptr getelementptr (%outer, ptr @outer, i32 0, i32 4), i64 u0x800000007FA00000)
  call void @expect_at(ptr @text, i64 u0x3BFF7B005C223B7D)
  call void @expect_at(ptr getelementptr (ptr, ptr @"odd name", i32 1), i64 add (i64 ptrtoint (ptr @text to i64), i64 3))
  %relative = call ptr @llvm.load.relative.i32(ptr @0, i32 4)
  %is_text = icmp eq ptr %relative, @text
  call void @expect_true(i1 %is_text)
  call void @expect_at(ptr @third, i64 2)
  call void @expect8(i8 ptrtoint (ptr @aligned to i8), i8 0)
  call void @expect_at(ptr @shared, i64 5)
  %own = call ptr @llvm.threadlocal.address.p0(ptr @own)
  call void @expect_at(ptr %own, i64 11)
  call void @expect(i64 ptrtoint (ptr @missing to i64), i64 0)
  %is_absent = icmp eq ptr @absent, null
  call void @expect_true(i1 %is_absent)
  call void @expect_at(ptr @order, i64 12)
  %real = call i32 @abs(i32 -3)
  call void @expect32(i32 %real, i32 3)
  %inlined = call i32 @defined_nowhere(i32 4)
  call void @expect32(i32 %inlined, i32 5)
  ; Only the destructor makes this a success.
  ret i32 1
}

define internal void @early() {
  store i64 1, ptr @order
  ret void
}

define internal void @late() section ".text.startup" {
  %1 = load i64, ptr @order
  %2 = mul i64 %1, 12
  store i64 %2, ptr @order
  ret void
}

define internal void @finish() {
  call i32 @fflush(ptr null)
  call void @_exit(i32 0)
  unreachable
}

define available_externally i32 @abs(i32) {
  ret i32 3
}

define available_externally i32 @defined_nowhere(i32 %x) alwaysinline {
  %next = add i32 %x, 1
  ret i32 %next
}

declare void @expect(i64, i64)
declare void @expect32(i32, i32)
declare void @expect8(i8, i8)
declare void @expect_true(i1)
declare void @expect_at(ptr, i64)
declare extern_weak void @absent()
declare i32 @fflush(ptr)
declare void @_exit(i32)
declare ptr @llvm.load.relative.i32(ptr, i32)
declare ptr @llvm.threadlocal.address.p0(ptr)
