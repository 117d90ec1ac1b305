; Accesses take the offset of an address that has no other use.
%record = type { i64, i64, ptr, i8 }

@record = global %record { i64 10, i64 11, ptr null, i8 13 }
@pointer = global ptr @record

declare void @expect(i64, i64)

define i32 @main() {
  %1 = alloca i64, align 8
  %2 = load volatile ptr, ptr @pointer, align 8
  %3 = getelementptr inbounds %record, ptr %2, i32 0, i32 1
  %4 = load i64, ptr %3, align 8
  store i64 %4, ptr %1, align 8
  br label %5

5:
  store i64 ptrtoint (ptr getelementptr (i8, ptr null, i64 21) to i64), ptr %3, align 8
  %6 = load i64, ptr %3, align 8
  call void @expect(i64 %6, i64 21)
  %7 = load i64, ptr %1, align 8
  call void @expect(i64 %7, i64 11)
  %8 = getelementptr inbounds %record, ptr %2, i32 0, i32 2
  store ptr %8, ptr %8, align 8
  %9 = load i64, ptr getelementptr (i8, ptr @record, i64 16), align 8
  call void @expect(i64 %9, i64 ptrtoint (ptr getelementptr (i8, ptr @record, i64 16) to i64))
  %10 = getelementptr inbounds i64, ptr %2, i64 3
  %11 = load i8, ptr %10, align 8
  %12 = zext i8 %11 to i64
  call void @expect(i64 %12, i64 13)
  ret i32 0
}
