// Each variable is initialized on the line that declares it.
#![no_std]
#![no_main]

static SEED: u32 = 3;

#[derive(Clone, Copy)]
enum Shape {
    Dot,
    Circle(f64),
    Rectangle { width: u32, height: u16 },
}

#[derive(Clone, Copy)]
struct Account {
    balance: i64,
    is_open: bool,
    mark: char,
}

trait Measure {
    fn measure(&self, unit: u32) -> u32;
}

impl Measure for Shape {
    fn measure(&self, unit: u32) -> u32 {
        let size = match *self { Shape::Dot => 0, Shape::Circle(radius) => radius as u32, Shape::Rectangle { width, .. } => width };
        observe(size) * unit
    }
}

impl Account {
    fn deposit(&mut self, amount: i64) -> Option<i64> {
        if !self.is_open {
            return None;
        }
        let before = self.balance;
        self.balance += amount + observe(self.mark as u32) as i64;
        Some(before)
    }
}

#[inline(never)]
fn observe(number: u32) -> u32 {
    number ^ unsafe { (&raw const SEED).read_volatile() }
}

fn larger<Number: PartialOrd + Copy>(a: Number, b: Number) -> Number {
    if a > b {
        return a;
    }
    b
}

#[inline(never)]
fn collatz(start: u32) -> (u32, u64) {
    let mut number = start;
    let mut steps = 0;
    let mut peak = 0u64;
    while number != 1 {
        number = if number & 1 == 0 { number >> 1 } else { 3 * number + 1 };
        peak = larger(peak, number as u64);
        steps += 1;
    }
    (steps, peak)
}

#[inline(never)]
fn total(shapes: &[Shape; 3], text: &str) -> u32 {
    let mut sum = text.len() as u32;
    let mut rest = &shapes[..];
    while let [shape, later @ ..] = rest {
        let object: &dyn Measure = shape;
        sum += object.measure(2);
        if let Shape::Rectangle { height, .. } = *shape {
            sum += observe(height as u32);
        }
        rest = later;
    }
    sum
}

#[unsafe(no_mangle)]
extern "C" fn main() -> i32 {
    let shapes = [Shape::Dot, Shape::Circle(2.5), Shape::Rectangle { width: observe(4), height: 9 }];
    let mut account = Account { balance: -20, is_open: true, mark: 'é' };
    let earlier = account.deposit(total(&shapes, "four") as i64);
    let pair = collatz(observe(6));
    let wide = (pair.1 as i128) << 80;
    let nothing = ();
    let mut count = 0;
    let mut bump = |by: u32| {
        count += observe(by) + pair.0;
        count
    };
    let first = bump(1);
    let second = bump(first);
    let _ = nothing;
    (matches!(earlier, None) || second == 0 || wide == 0 || account.balance == 0) as i32
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
