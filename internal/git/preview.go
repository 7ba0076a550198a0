package git

import "github.com/cordon/cordon/internal/workspace/writes"

// VetIndex returns the refusal that the rename of index.lock would meet, and installs nothing.
// It is for an earlier gate, which must not act on an index that this one will refuse.
func (g *Gate) VetIndex(c *writes.Change) *writes.Refusal {
	if decision := g.Check(c); decision.Instead == nil {
		return decision.Refusal
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	defer g.releaseSubmodules()
	written, err := c.From.Dir.ReadFile(c.From.Name, maxIndex)
	if err == nil {
		_, err = g.vet(g.locate(c.Op, &c.Place), c.Dir, written)
	}
	if err != nil {
		return refusal(c.Path, err)
	}
	return nil
}
