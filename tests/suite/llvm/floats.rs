//! Each operation on floats, against Rust's own.

use num_bigint::BigInt;

use super::integers::samples;
use super::table::{Case, check, power, signed};

const WIDTHS: [u32; 10] = [1, 8, 24, 32, 48, 64, 65, 96, 128, 200];

/// Writes the tests once for both types. In their code, `F` is the float, and `%x` and `%y` are the operands as floats.
macro_rules! float_tests {
    ($module:ident, $float:ty, $name:literal) => {
        mod $module {
            use super::*;

            type Float = $float;
            const BITS: u32 = 8 * size_of::<Float>() as u32;

            fn values() -> Vec<Float> {
                let limits = [7, 8, 24, 31, 32, 47, 63, 64, 95, 127].map(|bits| (2.0 as Float).powi(bits));
                let small = [0.0, Float::from_bits(1), Float::MIN_POSITIVE, 0.5, 1.0, 2.5, 100.75, 1.2345678e25];
                let positive = small.into_iter().chain(limits.into_iter().flat_map(|it| [it, it.next_down()]));
                positive.chain([Float::MAX, Float::INFINITY, Float::NAN]).flat_map(|it| [it, -it]).collect()
            }

            fn spelled(code: &str) -> String {
                code.replace('F', $name).replace('I', &format!("i{BITS}")).replace('S', &format!("f{BITS}"))
            }

            fn case(code: &str, result_bits: u32, model: impl Fn(Float, Float) -> Option<BigInt>) -> Case {
                let seconds = if code.contains("%y") {
                    values().into_iter().step_by(3).chain([-0.0, Float::NAN]).collect()
                } else {
                    vec![0.0]
                };
                let pairs = values().into_iter().flat_map(|x| seconds.iter().map(move |&y| (x, y)));
                let rows =
                    pairs.filter_map(|(x, y)| Some((vec![x.to_bits().into(), y.to_bits().into()], model(x, y)?)));
                let code = spelled(&format!("%x = bitcast I %a to F\n%y = bitcast I %b to F\n{code}"));
                Case { code, operand_bits: BITS, result_bits, rows: rows.collect() }
            }

            /// Which NaN comes out is open, so each becomes the same one.
            fn float_case(operation: &str, model: impl Fn(Float, Float) -> Option<Float>) -> Case {
                let code = format!(
                    "%z = {operation}\n%n = fcmp uno F %z, %z\n%i = bitcast F %z to I\n%r = select i1 %n, I -1, I %i"
                );
                case(&code, BITS, |x, y| model(x, y).map(|z| if z.is_nan() { (-1).into() } else { z.to_bits().into() }))
            }

            #[test]
            fn arithmetic() {
                let two = |name: &str| format!("call F @llvm.{name}.S(F %x, F %y)");
                let has_nan = |x: Float, y: Float| x.is_nan() || y.is_nan();
                let least =
                    |x: Float, y| if has_nan(x, y) { x.min(y) } else { std::cmp::min_by(x, y, Float::total_cmp) };
                let most =
                    |x: Float, y| if has_nan(x, y) { x.max(y) } else { std::cmp::max_by(x, y, Float::total_cmp) };
                let mut cases = vec![
                    float_case("fadd F %x, %y", |x, y| Some(x + y)),
                    float_case("fsub fast F %x, %y", |x, y| Some(x - y).filter(|z| z.is_normal())),
                    float_case("fmul F %x, %y", |x, y| Some(x * y)),
                    float_case("fdiv F %x, %y", |x, y| Some(x / y)),
                    float_case("frem F %x, %y", |x, y| Some(x % y)),
                    float_case("fneg F %x", |x, _| Some(-x)),
                    float_case(&two("copysign"), |x, y| Some(x.copysign(y))),
                    float_case(&two("pow"), |x, y| Some(x.powf(y))),
                    float_case(&two("minnum"), |x, y| (x != y).then(|| x.min(y))),
                    float_case(&two("maxnum"), |x, y| (x != y).then(|| x.max(y))),
                    float_case(&two("minimumnum"), |x, y| Some(least(x, y))),
                    float_case(&two("maximumnum"), |x, y| Some(most(x, y))),
                    float_case(&two("minimum"), |x, y| Some(if has_nan(x, y) { Float::NAN } else { least(x, y) })),
                    float_case(&two("maximum"), |x, y| Some(if has_nan(x, y) { Float::NAN } else { most(x, y) })),
                    float_case("call F @llvm.fmuladd.S(F %x, F %y, F 3.0)", |x, y| Some(x * y + 3.0)),
                    float_case("call F @llvm.fma.S(F %x, F %y, F 3.0)", |x, y| Some(x.mul_add(y, 3.0))),
                    float_case("call F @llvm.ldexp.S.i32(F %x, i32 3)", |x, _| Some(x * 8.0)),
                    float_case("call F @llvm.powi.S.i32(F %x, i32 2)", |x, _| Some(x * x)),
                ];
                let unary: [(&str, fn(Float) -> Float); 9] = [
                    ("fabs", Float::abs),
                    ("sqrt", Float::sqrt),
                    ("floor", Float::floor),
                    ("ceil", Float::ceil),
                    ("trunc", Float::trunc),
                    ("round", Float::round),
                    ("rint", Float::round_ties_even),
                    ("roundeven", Float::round_ties_even),
                    ("exp", Float::exp),
                ];
                cases.extend(
                    unary.map(|(name, model)| {
                        float_case(&format!("call F @llvm.{name}.S(F %x)"), |x, _| Some(model(x)))
                    }),
                );
                cases.push(case("%r = call i32 @llvm.lround.i32.S(F %x)", 32, |x, _| {
                    (x.abs() < 1e9).then(|| (x.round() as i32).into())
                }));
                check(&cases);
            }

            #[test]
            fn tests() {
                // In LLVM's order, a name's index has a bit for each outcome: equal, greater, less and unordered.
                let names = "false oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une true".split(' ');
                let outcome =
                    |x: Float, y: Float| x.partial_cmp(&y).map_or(3, |order| [2, 0, 1][(order as i8 + 1) as usize]);
                let compare = |(index, name): (usize, &str)| {
                    case(&format!("%r = fcmp {name} F %x, %y"), 1, |x, y| Some((index >> outcome(x, y)).into()))
                };
                let class = |x: Float| {
                    let rank = [x == 0.0, x.is_subnormal(), x.is_normal(), x.is_infinite()].iter().position(|&it| it);
                    rank.map_or(1, |rank| if x.is_sign_positive() { 6 + rank } else { 5 - rank })
                };
                let classify = |mask: u32| {
                    case(&format!("%r = call i1 @llvm.is.fpclass.S(F %x, i32 {mask})"), 1, |x, _| {
                        Some((mask >> class(x)).into())
                    })
                };
                let masks = (0..10).map(|bit| 1 << bit).chain([0, 3, 504, 519, 264, 612, 1023]);
                check(&names.enumerate().map(compare).chain(masks.map(classify)).collect::<Vec<_>>());
            }

            #[test]
            fn conversions() {
                let mut cases = Vec::new();
                for bits in WIDTHS {
                    // Halfway between two floats, and just past it.
                    let tie = |digits: u32| power(bits - 1) + (power(bits - 1) >> digits);
                    let mut numbers = samples(bits, &mut fastrand::Rng::with_seed(1));
                    numbers.extend([0, 1].map(|extra| tie(Float::MANTISSA_DIGITS) + extra * (bits / 32)));
                    for (letter, least, most) in
                        [('u', 0.into(), power(bits) - 1), ('s', -power(bits - 1), power(bits - 1) - 1)]
                    {
                        let whole = |x: Float| format!("{:.0}", x.trunc()).parse::<BigInt>().ok();
                        let clamped = |x: Float| match whole(x) {
                            _ if x.is_infinite() => BigInt::clone(if x > 0.0 { &most } else { &least }),
                            Some(number) => number.clamp(BigInt::clone(&least), BigInt::clone(&most)),
                            None => 0.into(),
                        };
                        let code = format!("%r = fpto{letter}i F %x to i{bits}");
                        cases.push(case(&code, bits, |x, _| whole(x).filter(|number| *number == clamped(x))));
                        let code = format!("%r = call i{bits} @llvm.fpto{letter}i.sat.i{bits}.S(F %x)");
                        cases.push(case(&code, bits, |x, _| Some(clamped(x))));

                        let rounded = |a: &BigInt| {
                            if letter == 's' { signed(a, bits) } else { a.clone() }.to_string().parse::<Float>()
                        };
                        let rows =
                            numbers.iter().map(|a| (vec![a.clone()], rounded(a).unwrap().to_bits().into())).collect();
                        let code = spelled(&format!("%z = {letter}itofp i{bits} %a to F\n%r = bitcast F %z to I"));
                        cases.push(Case { code, operand_bits: bits, result_bits: BITS, rows });
                    }
                }
                check(&cases);
            }
        }
    };
}

float_tests!(single, f32, "float");
float_tests!(double, f64, "double");
