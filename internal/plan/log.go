package plan

import (
	"path/filepath"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/tilde"
	"github.com/cordon/cordon/profiles"
)

// HostileFolders returns those in which a sandbox of this profile may have made links, spelled without any.
func HostileFolders(profile *profiles.Profile, host Host) []string {
	spelled := append([]string{host.Workspace, host.Project}, host.Enclosing...)
	for _, r := range profile.Paths {
		if r.Kind == profiles.Write || r.Writable {
			spelled = append(spelled, Chdir(host.Workspace, tilde.Expand(r.Path, host.Home)))
		}
	}
	var folders []string
	for _, folder := range spelled {
		if resolved, err := filepath.EvalSymlinks(folder); err == nil && folder != "" {
			folders = append(folders, resolved)
		}
	}
	return folders
}

// CheckLog fails if the command could change the profile's log, which must exist by now.
func (p *Plan) CheckLog() error {
	log := p.givenProfile.Log
	if log == "" {
		return nil
	}
	if !p.Engine.Confined {
		return fault.New("with no sandbox there are no decisions to log, and the command could change "+log,
			"leave out --log, or the profile's log; or use another engine")
	}
	if d := p.decide(Attempt{Act: Modify, UnsafePath: log}, predicted{p}); d.Allowed {
		return fault.New("the command could change the log "+log+": "+d.Rule, "name a file that the command may not write")
	}
	return nil
}
