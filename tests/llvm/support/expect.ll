; Prints the ordinal of each check that fails.
@checks = internal global i32 0
@format = private constant [26 x i8] c"check %d: %#lx, not %#lx\0A\00"

declare i32 @printf(ptr, ...)

define void @expect(i64 %got, i64 %wanted) {
  %earlier = load i32, ptr @checks
  %ordinal = add i32 %earlier, 1
  store i32 %ordinal, ptr @checks
  %same = icmp eq i64 %got, %wanted
  br i1 %same, label %done, label %report
report:
  call i32 (ptr, ...) @printf(ptr @format, i32 %ordinal, i64 %got, i64 %wanted)
  br label %done
done:
  ret void
}

define void @expect32(i32 %got, i32 %wanted) {
  %1 = zext i32 %got to i64
  %2 = zext i32 %wanted to i64
  call void @expect(i64 %1, i64 %2)
  ret void
}

define void @expect8(i8 %got, i8 %wanted) {
  %1 = zext i8 %got to i64
  %2 = zext i8 %wanted to i64
  call void @expect(i64 %1, i64 %2)
  ret void
}

define void @expect_true(i1 %holds) {
  %1 = zext i1 %holds to i64
  call void @expect(i64 %1, i64 1)
  ret void
}

define void @expect_double(double %got, double %wanted) {
  %1 = bitcast double %got to i64
  %2 = bitcast double %wanted to i64
  call void @expect(i64 %1, i64 %2)
  ret void
}

; The eight bytes at an address.
define void @expect_at(ptr %address, i64 %wanted) {
  %1 = load i64, ptr %address, align 1
  call void @expect(i64 %1, i64 %wanted)
  ret void
}
