package supervisor

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/forkinit"
)

func Preflight() error {
	if err := forkinit.CloseInherited(); err != nil {
		return fault.WithFix(fmt.Errorf("cannot close inherited descriptors: %w", err), "use Linux 5.15 or later")
	}
	return refuseBorrowedPrivilege()
}

// refuseBorrowedPrivilege stops a cordon that was made setuid, setgid or given
// file capabilities. It is written to act with its user's rights and no more.
func refuseBorrowedPrivilege() error {
	const atSecure = 23
	vector, _ := unix.Auxv() // the runtime always has it on Linux
	for _, entry := range vector {
		if entry[0] == atSecure && entry[1] != 0 {
			program, _ := os.Executable()
			return fault.New("cordon must not be setuid, setgid or have file capabilities",
				fmt.Sprintf("sudo chmod ug-s %[1]s; sudo setcap -r %[1]s", fault.ShellWord(program)))
		}
	}
	return nil
}
