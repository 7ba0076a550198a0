package caches

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/store/state"
)

func TestALinkedHomeTakesNothingFromARunThatIsGoing(t *testing.T) {
	folder, link := Entry{Path: "tool", Type: unix.S_IFDIR}, Entry{Path: "tool/rc", Type: unix.S_IFLNK, Target: "/shown"}
	for name, earlier := range map[string][]Entry{"with other entries": {folder}, "with the same entries": {folder, link}} {
		t.Run(name, func(t *testing.T) {
			dir, err := state.Open(t.TempDir() + "/state")
			must(t, err)
			defer dir.Close()
			store := dir.Path + "/" + storesDir + "/0123456789abcdef"
			must(t, os.MkdirAll(store, 0o700))
			home := Private{Source: store + "/home", Entries: earlier, Linked: true, Alias: "/alias"}
			going, err := home.Prepare(dir)
			must(t, err)
			must(t, os.RemoveAll(home.Source+"/tool"))
			must(t, os.Symlink("/elsewhere", home.Source+"/tool"))

			home.Entries = []Entry{folder, link}
			if _, err := home.Prepare(dir); !errors.Is(err, ErrTaken) {
				t.Fatalf("beside the run: %v, want ErrTaken", err)
			}
			going.Close()
			next, err := home.Prepare(dir)
			must(t, err)
			defer next.Close()
			if target, err := os.Readlink(home.Source + "/tool/rc"); target != link.Target {
				t.Errorf("after the run, the link holds %q: %v", target, err)
			}
		})
	}
}
