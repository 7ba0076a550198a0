package pid1

import (
	"sync"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/copyup"
)

// copying is held while a folder is half moved.
var copying sync.Mutex

// copyUp serves a CopyUp request.
func copyUp(name string, fds []int) {
	copying.Lock()
	defer copying.Unlock()
	copyup.Dir(fsat.Dir(fds[0]), name)
	for _, fd := range fds {
		fsat.Dir(fd).Close()
	}
}
