package plan

import (
	"path"
	"strings"
)

// addSSHConfig replaces the files that ssh_config includes by copies. ssh
// wants them owned by root or the user, and root's look like nobody's here.
func (p *planner) addSSHConfig() error {
	const maxFiles, maxSize = 64, 1 << 20
	queue := []string{"/etc/ssh/ssh_config"}
	for i := 0; p.UID != 0 && i < min(len(queue), maxFiles); i++ {
		found := p.resolve(queue[i])
		data, err := local.ReadFile(found.path, maxSize)
		if v, _ := p.tree.at(found.path); err != nil || v.access() < accessRead {
			continue
		}
		text := string(data)
		if i > 0 && found.file.UID != p.UID {
			p.tree.root.ensure(found.path).content = &text
		}
		for line := range strings.Lines(text) {
			line = strings.TrimSpace(line)
			if len(line) < 8 || !strings.EqualFold(line[:7], "include") {
				continue
			}
			for _, glob := range strings.FieldsFunc(line[7:], func(r rune) bool { return strings.ContainsRune(" \t=\"", r) }) {
				if !path.IsAbs(glob) {
					glob = "/etc/ssh/" + glob
				}
				queue = append(queue, local.Glob(glob)...)
			}
		}
	}
	return nil
}
