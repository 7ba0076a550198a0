package nsjail

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
)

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

// refuseDirectoryStreams stops a run whose standard stream is a directory,
// from which ".." leads into the host's own tree.
func refuseDirectoryStreams(streams [3]int) error {
	for i, name := range []string{"input", "output", "error"} {
		var st unix.Stat_t
		if unix.Fstat(streams[i], &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR {
			return fault.New("standard "+name+" is a folder", "redirect it to a file, a pipe or /dev/null")
		}
	}
	return nil
}
