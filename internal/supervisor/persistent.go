package supervisor

import (
	"sync/atomic"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/workspace/shadow"
)

// Persistent is what a session's sandboxes hand on.
type Persistent struct {
	Stopping atomic.Bool
	// saved are copies of the last sandbox's temporary folders; wanted, those that the next will bring.
	saved  map[string]int
	wanted []string
	// inUse says that the saved folders are with a launch that is not ready yet; TmpLost, that it never did.
	inUse, TmpLost bool
	// inPlace has the temporary files where there are no mounts.
	inPlace sessionTemp
	// searchPaths are those of all its callers.
	searchPaths shadow.SearchPaths
	// standIns are for the bound secrets that its commands have brought. Sandbox.Start is called by one at a time.
	standIns standIns
	// bindings are the published ports of its last sandbox.
	bindings []binding
	// followed counts the commands and jobs whose servers are being looked for.
	followed atomic.Int32
}

// takeTmp hands over the saved copies of the wanted folders, and closes the rest. A copy can be attached only
// once, so if this launch fails, as a command's links can make it, the next goes without.
func (p *Persistent) takeTmp(wanted []string) (folders []string, copies []int) {
	p.TmpLost, p.inUse = p.TmpLost || p.inUse, len(p.saved) > 0
	for _, folder := range wanted {
		if fd, ok := p.saved[folder]; ok {
			folders, copies = append(folders, folder), append(copies, fd)
			delete(p.saved, folder)
		}
	}
	for _, fd := range p.saved {
		fsat.CloseAll([]int{fd})
	}
	p.saved, p.wanted = nil, wanted
	return folders, copies
}

func (p *Persistent) saveTmp(copies []int) {
	p.saved, p.inUse = map[string]int{}, false
	for i, fd := range copies {
		p.saved[p.wanted[i]] = fd
	}
}
