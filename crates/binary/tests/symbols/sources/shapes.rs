pub struct Circle(pub f64);

impl Circle {
    #[inline(always)]
    fn squared(&self) -> f64 {
        self.0 * self.0 // @squared
    }

    #[inline(never)]
    pub fn area(&self) -> f64 {
        self.squared() * 3.0 // @call_squared
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn area_of(radius: f64) -> f64 {
    Circle(radius).area() + 1.0
}
