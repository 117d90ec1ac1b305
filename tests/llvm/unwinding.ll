; libgcc's unwinder, forced through frames whose landing pads leave a trace, until a `longjmp` stops it.
@trace = global i64 0
@exception = global [4 x i64] zeroinitializer, align 16
@place = global [64 x i64] zeroinitializer, align 16

define i32 @main() {
  %1 = call i32 @_setjmp(ptr @place)
  %2 = icmp eq i32 %1, 0
  br i1 %2, label %start, label %end
start:
  call void @level(i64 3)
  unreachable
end:
  %trace = load i64, ptr @trace
  call void @expect(i64 %trace, i64 9123)
  ret i32 0
}

; Two calls share a landing pad, whose phi tells them apart.
define void @level(i64 %n) personality ptr @__gcc_personality_v0 {
  %last = icmp eq i64 %n, 0
  br i1 %last, label %throw, label %deeper
deeper:
  %less = sub i64 %n, 1
  invoke void @level(i64 %less) to label %end unwind label %pad
throw:
  invoke i32 @_Unwind_ForcedUnwind(ptr @exception, ptr @stop, ptr null) to label %end unwind label %pad
end:
  ret void
pad:
  %digit = phi i64 [ %n, %deeper ], [ 9, %throw ]
  %caught = landingpad { ptr, i32 } cleanup
  %old = load i64, ptr @trace
  %shifted = mul i64 %old, 10
  %new = add i64 %shifted, %digit
  store i64 %new, ptr @trace
  resume { ptr, i32 } %caught
}

define i32 @stop(i32 %version, i32 %actions) {
  %at_end = and i32 %actions, 16
  %goes_on = icmp eq i32 %at_end, 0
  br i1 %goes_on, label %next, label %leave
next:
  ret i32 0
leave:
  call void @longjmp(ptr @place, i32 1)
  unreachable
}

declare i32 @__gcc_personality_v0(...)
declare i32 @_Unwind_ForcedUnwind(ptr, ptr, ptr)
declare i32 @_setjmp(ptr) returns_twice
declare void @longjmp(ptr, i32)
declare void @expect(i64, i64)
