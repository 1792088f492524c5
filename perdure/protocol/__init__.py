"""Types that cross a wire, and the pure functions over them."""
