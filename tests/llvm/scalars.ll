; Local variables as clang writes them, which become SSA values as they are read, and some that must not.
@exception = global [4 x i64] zeroinitializer, align 16
@place = global [64 x i64] zeroinitializer, align 16
@seen = global i64 0

define i32 @main() {
  %1 = call i64 @rounds(i32 300)
  call void @expect(i64 %1, i64 4044)
  %2 = call i32 @kept(i32 -2)
  call void @expect32(i32 %2, i32 260)
  %5 = call i32 @_setjmp(ptr @place)
  %6 = icmp eq i32 %5, 0
  br i1 %6, label %7, label %8

7:
  call void @unwinds()
  unreachable

8:
  %9 = load i64, ptr @seen, align 8
  call void @expect(i64 %9, i64 2)
  ret i32 0
}

; The byte wraps, and several cases of the switch share a target.
define i64 @rounds(i32 %0) {
  %2 = alloca i8, align 1
  %3 = alloca i32, align 4
  %4 = alloca i64, align 8
  call void @llvm.lifetime.start.p0(i64 1, ptr %2)
  store i8 0, ptr %2, align 1
  store i32 %0, ptr %3, align 4
  store i64 0, ptr %4, align 8
  br label %5

5:
  %6 = load i32, ptr %3, align 4
  %7 = add i32 %6, -1
  store i32 %7, ptr %3, align 4
  switch i32 %6, label %11 [
    i32 0, label %14
    i32 3, label %8
    i32 5, label %8
    i32 7, label %5
    i32 8, label %5
  ]

8:
  %9 = load i64, ptr %4, align 8
  %10 = add i64 %9, 2001
  store i64 %10, ptr %4, align 8
  br label %11

11:
  %12 = load i8, ptr %2, align 1
  %13 = add i8 %12, 1
  store i8 %13, ptr %2, align 1
  br label %5

14:
  %15 = load i8, ptr %2, align 1
  %16 = zext i8 %15 to i64
  %17 = load i64, ptr %4, align 8
  %18 = add i64 %16, %17
  call void @llvm.lifetime.end.p0(i64 1, ptr %2)
  ret i64 %18
}

; One is read as another type, and one through a pointer that was stored.
define i32 @kept(i32 %0) {
  %2 = alloca i32, align 4
  %3 = alloca i32, align 4
  %4 = alloca ptr, align 8
  store i32 %0, ptr %2, align 4
  store i32 1, ptr %3, align 4
  store ptr %3, ptr %4, align 8
  %5 = load ptr, ptr %4, align 8
  store i32 6, ptr %5, align 4
  %6 = load i8, ptr %2, align 4
  %7 = zext i8 %6 to i32
  %8 = load i32, ptr %3, align 4
  %9 = add i32 %7, %8
  ret i32 %9
}

; The landing pad sees what was stored before the call that unwound.
define void @unwinds() personality ptr @__gcc_personality_v0 {
  %1 = alloca i64, align 8
  store i64 1, ptr %1, align 8
  invoke void @returns() to label %2 unwind label %5

2:
  store i64 2, ptr %1, align 8
  %3 = invoke i32 @_Unwind_ForcedUnwind(ptr @exception, ptr @stop, ptr null) to label %4 unwind label %5

4:
  store i64 3, ptr %1, align 8
  invoke void @returns() to label %8 unwind label %5

5:
  %6 = landingpad { ptr, i32 } cleanup
  %7 = load i64, ptr %1, align 8
  store i64 %7, ptr @seen, align 8
  call void @longjmp(ptr @place, i32 1)
  unreachable

8:
  ret void
}

define void @returns() {
  ret void
}

define i32 @stop() {
  ret i32 0
}

declare void @expect(i64, i64)
declare void @expect32(i32, i32)
declare i32 @_setjmp(ptr) returns_twice
declare void @longjmp(ptr, i32)
declare i32 @_Unwind_ForcedUnwind(ptr, ptr, ptr)
declare i32 @__gcc_personality_v0(...)
declare void @llvm.lifetime.start.p0(i64, ptr)
declare void @llvm.lifetime.end.p0(i64, ptr)
