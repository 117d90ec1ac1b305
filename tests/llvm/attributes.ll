; Attributes that bind, and the intrinsics that ask about frames or may call nothing.
@from = global [300 x i8] zeroinitializer
@to = global [301 x i8] zeroinitializer
@functions = global [2 x ptr] [ptr @inner, ptr @outer]
@fixed = thread_local(initialexec) global i64 0

define i32 @main() {
  %1 = load volatile i64, ptr @functions
  %2 = load volatile i64, ptr getelementptr (i8, ptr @functions, i64 8)
  %3 = or i64 %1, %2
  %4 = and i64 %3, 255
  call void @expect(i64 %4, i64 0)
  call void @outer()

  call void @llvm.memset.inline.p0.i64(ptr @from, i8 7, i64 299, i1 false)
  call void @llvm.memcpy.inline.p0.p0.i64(ptr getelementptr (i8, ptr @to, i64 1), ptr @from, i64 300, i1 false)
  call void @expect_at(ptr @to, i64 u0x0707070707070700)
  call void @expect_at(ptr getelementptr (i8, ptr @to, i64 293), i64 u0x0007070707070707)

  %pointer = call ptr @llvm.thread.pointer()
  %address = ptrtoint ptr %pointer to i64
  call void @expect_at(ptr %pointer, i64 %address)
  store volatile i64 5, ptr @fixed
  call void @expect_at(ptr @fixed, i64 5)
  call void @guarded()
  ret i32 0
}

; Each function's view of the other's frame agrees with that one's own.
define void @outer() noinline align 256 "frame-pointer"="all" {
  %frame = call ptr @llvm.frameaddress.p0(i32 0)
  %return = call ptr @llvm.returnaddress(i32 0)
  notail call void @inner(ptr %frame, ptr %return)
  ret void
}

define void @inner(ptr %frame, ptr %return) noinline align 256 {
  %1 = call ptr @llvm.frameaddress.p0(i32 1)
  %2 = icmp eq ptr %1, %frame
  call void @expect_true(i1 %2)
  %3 = call ptr @llvm.returnaddress(i32 1)
  %4 = icmp eq ptr %3, %return
  call void @expect_true(i1 %4)
  ret void
}

define void @guarded() noinline sspstrong {
  %buffer = alloca [8 x i8]
  store i64 9, ptr %buffer
  call void @expect_at(ptr %buffer, i64 9)
  ret void
}

declare ptr @llvm.frameaddress.p0(i32)
declare ptr @llvm.returnaddress(i32)
declare ptr @llvm.thread.pointer()
declare void @llvm.memset.inline.p0.i64(ptr, i8, i64, i1)
declare void @llvm.memcpy.inline.p0.p0.i64(ptr, ptr, i64, i1)
declare void @expect(i64, i64)
declare void @expect_true(i1)
declare void @expect_at(ptr, i64)
