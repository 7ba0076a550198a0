package git

import (
	"maps"
	"slices"
	"strings"
)

const (
	packedRefs = "packed-refs"
	// baseSuffix names the copy of packed-refs that both sides last had.
	baseSuffix = ".base"
)

// mergePacked brings the sandbox's changes to packed-refs into a real file that
// has changed too. Neither can simply win: each side has deleted the loose refs
// that it packed.
func (m *Mirror) mergePacked(now pair) (pair, error) {
	base, _ := m.scratch.ReadFile(m.name+baseSuffix, maxIndex) // absent if there was no such file
	real, err := contents(m.Real, packedRefs, now.real)
	if err != nil {
		return now, err
	}
	standIn, err := contents(m.StandIn, packedRefs, now.standIn)
	if err != nil {
		return now, err
	}
	older, newer := real, standIn
	if now.standIn.modified() < now.real.modified() {
		older, newer = newer, older
	}
	if _, err := install(m.Real, packedRefs, mergeRefs(base, older, newer), 0, now.real); err != nil {
		return now, err
	}
	// The real file now counts as changed, so the next Sync carries it back.
	return pair{standIn: now.standIn}, m.keep(baseSuffix, standIn)
}

// mergeRefs is a three-way merge. Where both sides changed a ref the newer wins, but not with a deletion.
func mergeRefs(baseFile, olderFile, newerFile []byte) []byte {
	base, merged, newer := parseRefs(baseFile), parseRefs(olderFile), parseRefs(newerFile)
	for name, entry := range base {
		if newer[name] == "" && merged[name] == entry {
			delete(merged, name)
		}
	}
	for name, entry := range newer {
		if entry != base[name] {
			merged[name] = entry
		}
	}
	// With no header git assumes nothing about the order or about peeled tags.
	var out []byte
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		out = append(out, merged[name]+" "+name+"\n"...)
	}
	return out
}

func parseRefs(data []byte) map[string]string {
	refs := map[string]string{}
	for line := range strings.Lines(string(data)) {
		if object, name, ok := strings.Cut(strings.TrimSuffix(line, "\n"), " "); ok && line[0] != '#' {
			refs[name] = object
		}
	}
	return refs
}
