//! How full a limit is, at a glance.

const WIDTH: usize = 20;

/// `#` is used, `+` reserved; a final `!` means over the limit.
pub fn bar(used: u64, reserved: u64, limit: u64) -> String {
    let width_of = |number: u64| {
        let width = (u128::from(number) * WIDTH as u128).div_ceil(limit.max(1).into());
        width.min(WIDTH as u128) as usize
    };
    let used_width = width_of(used);
    let taken_width = width_of(used.saturating_add(reserved));
    let over = if used > limit { "!" } else { "" };
    let used = "#".repeat(used_width);
    let reserved = "+".repeat(taken_width - used_width);
    let free = ".".repeat(WIDTH - taken_width);
    format!("[{used}{reserved}{free}]{over}")
}
