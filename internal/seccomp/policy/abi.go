package policy

import "golang.org/x/sys/unix"

// ABI is one way to call the kernel, with its own system call numbers.
type ABI struct {
	Name  string // libseccomp's
	Audit uint32 // the arch field that a filter sees
	// Numbers is the ABI's share of that arch's numbers: x32 has the same arch as
	// amd64, and sets bit 30.
	Numbers Range
	// Private is a block of old calls above the common sequence, which must not
	// be taken for new ones. It is zero if there is none.
	Private Range
}

// Range is the system call numbers from First to Last, both included.
type Range struct{ First, Last uint32 }

const (
	x32Bit    = 1 << 30
	maxNumber = 1<<32 - 1
)

// ABIs lists what a kernel of each GOARCH can run, its own ABI first. ABIs that
// share an arch are in the order of their numbers.
// A call by any other ABI kills the process.
var ABIs = map[string][]ABI{
	"amd64": {
		{"amd64", unix.AUDIT_ARCH_X86_64, Range{0, x32Bit - 1}, Range{}},
		{"x32", unix.AUDIT_ARCH_X86_64, Range{x32Bit, maxNumber}, Range{x32Bit + 512, x32Bit + 547}}, // ioctl, execve, …
		{"x86", unix.AUDIT_ARCH_I386, Range{0, maxNumber}, Range{}},
	},
	"arm64": {
		{"arm64", unix.AUDIT_ARCH_AARCH64, Range{0, maxNumber}, Range{}},
		{"arm", unix.AUDIT_ARCH_ARM, Range{0, maxNumber}, Range{0xf0001, 0xf0006}}, // cacheflush, set_tls, …
	},
}
