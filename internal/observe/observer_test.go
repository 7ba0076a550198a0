package observe

import (
	"encoding/json"
	"errors"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/seccomp/policy"
)

func TestEveryRefusedCallHasItsName(t *testing.T) {
	var numbers map[string]map[string]uint32
	text, err := os.ReadFile("../../seccomp/testdata/numbers.json")
	if err = errors.Join(err, json.Unmarshal(text, &numbers)); err != nil {
		t.Fatal(err)
	}
	for _, rule := range policy.Filters()[0].Rules {
		for _, name := range rule.Calls {
			if number, has := numbers[runtime.GOARCH][name]; has && rule.Errno != unix.ENOSYS && callName(number) != name {
				t.Errorf("%s is called %q", name, callName(number))
			}
		}
	}
}
