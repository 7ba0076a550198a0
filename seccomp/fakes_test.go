package seccomp

import (
	"testing"

	"github.com/cordon/cordon/internal/seccomp/policy"
	"github.com/cordon/cordon/internal/seccomp/seccomptest"
)

func TestFakesAnswerTheirCallsAndNoOther(t *testing.T) {
	numbers := callNumbers(t)
	for goarch, abis := range policy.ABIs {
		for _, fake := range policy.Fakes() {
			vm := builtinVM(t, fake.Name, goarch)
			for _, abi := range abis {
				faked := map[uint32]bool{}
				for _, rule := range fake.Rules {
					for _, call := range rule.Calls {
						if nr, ok := numbers[abi.Name][call]; ok {
							faked[nr] = true
						}
					}
				}
				if len(faked) == 0 {
					t.Errorf("%s names no call of %s", fake.Name, abi.Name)
				}
				for nr := range seccomptest.Numbers(abi) {
					want := seccomptest.Allow
					if faked[nr] {
						want = seccomptest.Errno(0)
					}
					if got := vm.Run(abi.Audit, nr, seccomptest.Args{}); got != want {
						t.Fatalf("%s gives %s call %#x verdict %#x, want %#x", fake.Name, abi.Name, nr, got, want)
					}
				}
			}
		}
	}
}
