package ahead

// launchStack is a little more than a launch needs of the main goroutine's stack.
const launchStack = 48 << 10

// growStack has the runtime enlarge the stack once, while it is nearly empty. Otherwise that happens several times
// in deep calls, and moving each frame faults in pages of the program's tables.
//
//go:noinline
func growStack(fill bool) byte {
	if !fill {
		return 0 // the frame is reserved, and none of its pages is touched
	}
	var frame [launchStack]byte
	return first(&frame)
}

//go:noinline
func first(frame *[launchStack]byte) byte { return frame[0] }
