; An ifunc is the function that its resolver chooses, by a call or a pointer.

declare void @expect(i64, i64)

@pointer = global ptr @triple
@triple = weak_odr ifunc i64 (i64), ptr @choose

define internal i64 @by_product(i64 %x) {
  %y = mul i64 %x, 3
  ret i64 %y
}

define internal ptr @choose() {
  ret ptr @by_product
}

define i32 @main() {
  %a = call i64 @triple(i64 2)
  %b = call i64 @triple(i64 %a)
  %f = load volatile ptr, ptr @pointer
  %c = call i64 %f(i64 %b)
  call void @expect(i64 %c, i64 54)
  ret i32 0
}
