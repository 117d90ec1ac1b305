//! Each operation on integers, at widths on both sides of every boundary, against arithmetic on big numbers.

use num_bigint::{BigInt, Sign};

use super::table::{Case, check, power, signed, unsigned};

/// Edge cases, and numbers of every length whose 32-bit digits are often extreme, which is what division finds hard.
pub fn samples(bits: u32, random: &mut fastrand::Rng) -> Vec<BigInt> {
    let half = power(bits - 1);
    let mut samples = vec![0.into(), 1.into(), (-1).into(), &half - 1, half, power(bits / 2)];
    for _ in 0..10 {
        let digit = |_| [0, 1, 1 << 31, u32::MAX, random.u32(..), random.u32(..)][random.usize(..6)];
        let number = BigInt::new(Sign::Plus, (0..bits.div_ceil(32)).map(digit).collect());
        samples.push(unsigned(&number, bits) >> (random.u32(..bits) * random.u32(..2)));
    }
    samples.iter().map(|sample| unsigned(sample, bits)).collect()
}

struct Cases {
    bits: u32,
    samples: Vec<BigInt>,
    list: Vec<Case>,
}

impl Cases {
    /// `T` in the code is the type. The model gives nothing where LLVM leaves the result open.
    fn add(
        &mut self,
        code: &str,
        result_bits: u32,
        rows: Vec<Vec<BigInt>>,
        model: impl Fn(&[BigInt]) -> Option<BigInt>,
    ) {
        let rows = rows.into_iter().filter_map(|row| model(&row).map(|result| (row, result))).collect::<Vec<_>>();
        let code = code.replace('T', &format!("i{}", self.bits));
        self.list.extend((!rows.is_empty()).then_some(Case { code, operand_bits: self.bits, result_bits, rows }));
    }

    fn unary(&mut self, code: &str, result_bits: u32, model: impl Fn(&BigInt) -> BigInt) {
        let rows = self.samples.iter().map(|a| vec![a.clone()]).collect();
        self.add(code, result_bits, rows, |row| Some(model(&row[0])));
    }

    fn binary(&mut self, code: &str, result_bits: u32, model: impl Fn(&BigInt, &BigInt) -> Option<BigInt>) {
        let rows = self.samples.iter().flat_map(|a| self.samples.iter().map(|b| vec![a.clone(), b.clone()])).collect();
        self.add(code, result_bits, rows, |row| model(&row[0], &row[1]));
    }

    fn counts(&self) -> Vec<u32> {
        [0, 1, 5, 31, 32, 63, 64, 65, 127, 128, 191, self.bits - 1].into_iter().filter(|&it| it < self.bits).collect()
    }

    fn shift(&mut self, name: &str, model: impl Fn(&BigInt, u32) -> BigInt) {
        let with_counts =
            |a: &BigInt| self.counts().into_iter().map(|count| vec![a.clone(), count.into()]).collect::<Vec<_>>();
        let rows = self.samples.iter().flat_map(with_counts).collect();
        let code = format!("%r = {name} T %a, %b");
        self.add(&code, self.bits, rows, |row| Some(model(&row[0], (&row[1]).try_into().unwrap())));
    }

    fn arithmetic(&mut self) {
        let bits = self.bits;
        let sign = |number: &BigInt| signed(number, bits);
        let divides = |b: &BigInt| *b != BigInt::ZERO;
        let divides_signed = |a: &BigInt, b: &BigInt| divides(b) && sign(a) / sign(b) < power(bits - 1);
        self.binary("%r = add T %a, %b", bits, |a, b| Some(a + b));
        self.binary("%r = sub T %a, %b", bits, |a, b| Some(a - b));
        self.binary("%r = mul T %a, %b", bits, |a, b| Some(a * b));
        self.binary("%r = and T %a, %b", bits, |a, b| Some(a & b));
        self.binary("%r = or T %a, %b", bits, |a, b| Some(a | b));
        self.binary("%r = xor T %a, %b", bits, |a, b| Some(a ^ b));
        self.binary("%r = udiv T %a, %b", bits, |a, b| divides(b).then(|| a / b));
        self.binary("%r = urem T %a, %b", bits, |a, b| divides(b).then(|| a % b));
        self.binary("%r = sdiv T %a, %b", bits, |a, b| divides_signed(a, b).then(|| sign(a) / sign(b)));
        self.binary("%r = srem T %a, %b", bits, |a, b| divides_signed(a, b).then(|| sign(a) % sign(b)));
        self.shift("shl", |a, count| a << count);
        self.shift("lshr", |a, count| a >> count);
        self.shift("ashr", |a, count| sign(a) >> count);
        for to in [1, 7, 32, 40, 64, 100, 130] {
            if to < bits {
                self.unary(&format!("%r = trunc T %a to i{to}"), to, Clone::clone);
            } else if to > bits {
                self.unary(&format!("%r = zext T %a to i{to}"), to, Clone::clone);
                self.unary(&format!("%r = sext T %a to i{to}"), to, sign);
            }
        }
    }

    /// What has a signed and an unsigned form. `read` gives an operand's value, and `limits` the range.
    fn with_signedness(&mut self, letter: char, read: impl Fn(&BigInt) -> BigInt, limits: [BigInt; 2]) {
        let (bits, [least, most]) = (self.bits, limits);
        for (name, holds) in [
            ("lt", [true, false, false]),
            ("le", [true, true, false]),
            ("gt", [false, false, true]),
            ("ge", [false, true, true]),
        ] {
            let code = format!("%r = icmp {letter}{name} T %a, %b");
            self.binary(&code, 1, |a, b| Some(holds[(read(a).cmp(&read(b)) as i8 + 1) as usize].into()));
        }
        let call = |name: &str, result: &str| format!("call {result} @llvm.{letter}{name}.T(T %a, T %b)");
        self.binary(&format!("%r = {}", call("min", "T")), bits, |a, b| Some(read(a).min(read(b))));
        self.binary(&format!("%r = {}", call("max", "T")), bits, |a, b| Some(read(a).max(read(b))));
        self.binary(&format!("%r = {}", call("cmp.i8", "i8")), 8, |a, b| Some((read(a).cmp(&read(b)) as i8).into()));
        for name in ["add", "sub", "mul"] {
            let exact = |a: &BigInt, b: &BigInt| match name {
                "add" => read(a) + read(b),
                "sub" => read(a) - read(b),
                _ => read(a) * read(b),
            };
            let clamped = |a: &BigInt, b: &BigInt| exact(a, b).clamp(least.clone(), most.clone());
            let pair = call(&format!("{name}.with.overflow"), "{ T, i1 }");
            let code = |member| format!("%s = {pair}\n%r = extractvalue {{ T, i1 }} %s, {member}");
            self.binary(&code(0), bits, |a, b| Some(exact(a, b)));
            self.binary(&code(1), 1, |a, b| Some((clamped(a, b) != exact(a, b)).into()));
            if name != "mul" {
                self.binary(&format!("%r = {}", call(&format!("{name}.sat"), "T")), bits, |a, b| Some(clamped(a, b)));
            }
        }
    }

    fn bit_operations(&mut self) {
        let bits = self.bits;
        let width = u64::from(bits);
        let moved = |a: &BigInt, to: &dyn Fn(u32) -> u32| {
            (0..bits).filter(|&bit| a.bit(bit.into())).map(|bit| power(to(bit))).sum()
        };
        self.binary("%r = icmp eq T %a, %b", 1, |a, b| Some((a == b).into()));
        self.binary("%r = icmp ne T %a, %b", 1, |a, b| Some((a != b).into()));
        self.unary("%r = call T @llvm.abs.T(T %a, i1 false)", bits, |a| signed(a, bits).magnitude().clone().into());
        self.unary("%r = call T @llvm.ctlz.T(T %a, i1 false)", bits, |a| (width - a.bits()).into());
        self.unary("%r = call T @llvm.cttz.T(T %a, i1 false)", bits, |a| a.trailing_zeros().unwrap_or(width).into());
        self.unary("%r = call T @llvm.ctpop.T(T %a)", bits, |a| a.magnitude().count_ones().into());
        self.unary("%r = call T @llvm.bitreverse.T(T %a)", bits, |a| moved(a, &|bit| bits - 1 - bit));
        if bits.is_multiple_of(16) {
            self.unary("%r = call T @llvm.bswap.T(T %a)", bits, |a| moved(a, &|bit| (bits - 1 - bit) ^ 7));
        }
        let counts = self.counts().into_iter().map(BigInt::from).chain(self.samples.clone());
        let pairs = self.samples.iter().cycle().skip(2).zip(self.samples.iter().rev().cycle());
        let rows: Vec<_> = pairs.zip(counts).map(|((a, b), count)| vec![a.clone(), b.clone(), count]).collect();
        for (low, column) in [("%b", 1), ("%a", 0)] {
            let both = |row: &[BigInt]| ((&row[0] << bits) + &row[column], u32::try_from(&row[2] % bits).unwrap());
            let code = |name| format!("%r = call T @llvm.{name}.T(T %a, T {low}, T %c)");
            self.add(&code("fshl"), bits, rows.clone(), |row| Some(both(row).0 << both(row).1 >> bits));
            self.add(&code("fshr"), bits, rows.clone(), |row| Some(both(row).0 >> both(row).1));
        }
    }

    /// A store writes exactly the type's bytes, and a load finds the value there again.
    fn memory(&mut self) {
        let (bits, bytes) = (self.bits, self.bits.div_ceil(8));
        let around = format!("i{}", 8 * bytes + 16);
        let store =
            format!("store {around} -1, ptr @got\nstore volatile T %a, ptr getelementptr (i8, ptr @got, i64 1)");
        self.unary(
            &format!("{store}\n%r = load volatile T, ptr getelementptr (i8, ptr @got, i64 1)"),
            bits,
            Clone::clone,
        );
        let code = format!("{store}\n%r = load volatile {around}, ptr @got");
        self.unary(&code, 8 * bytes + 16, |a| (a << 8) + 0xff + (BigInt::from(0xff) << (8 * bytes + 8)));
    }
}

fn check_widths(widths: &[u32]) {
    let mut list = Vec::new();
    for &bits in widths {
        let mut cases = Cases { bits, samples: samples(bits, &mut fastrand::Rng::with_seed(bits.into())), list };
        cases.arithmetic();
        cases.with_signedness('u', Clone::clone, [0.into(), power(bits) - 1]);
        cases.with_signedness('s', |number| signed(number, bits), [-power(bits - 1), power(bits - 1) - 1]);
        cases.bit_operations();
        cases.memory();
        list = cases.list;
    }
    check(&list);
}

#[test]
fn narrower_than_a_word() {
    check_widths(&[1, 3, 8, 16, 24]);
}

#[test]
fn in_one_register() {
    check_widths(&[32, 33, 48, 59, 64]);
}

#[test]
fn in_two_registers() {
    check_widths(&[65, 96, 128]);
}

#[test]
fn wider_still() {
    check_widths(&[129, 256]);
}
