package doctor

import (
	"github.com/cordon/cordon/internal/client"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/profiles"
)

var sourceDetails = map[profiles.SecretSource]string{
	profiles.FromStore:   "is stored; it was not decrypted",
	profiles.FromEnv:     "is in its variable",
	profiles.FromCommand: "comes from a command, which was not run",
}

// secretFindings says whether a default run would find each of its secrets. Unlike the probes it goes by the
// current folder, since the project's file can name a secret, and a stored one can be for one workspace.
func secretFindings() (findings []Finding) {
	var here options.Options
	if _, err := loadFiles(here); err != nil {
		findings = []Finding{{"secret", StatusLimited, "not all can be checked: " + err.Error(), fault.Fix(err)}}
		// Runs with --no-project may still work, and they need the secrets of the user's settings.
		here.NoProject = true
		if _, err := loadFiles(here); err != nil {
			return findings
		}
	}
	profile, host, err := here.Load()
	if err != nil { // a stored secret is bound to other hosts than the profile names
		return append(findings, Finding{"secret", StatusFailed, err.Error(), fault.Fix(err)})
	}
	for _, secret := range profile.Secrets {
		from, err := client.CheckSecret(secret, profile, host)
		if err != nil {
			findings = append(findings, Finding{"secret", StatusFailed, err.Error(), fault.Fix(err)})
		} else {
			findings = append(findings, Finding{"secret", StatusOK, secret.Name + " " + sourceDetails[from], ""})
		}
	}
	return findings
}

// loadFiles loads the profile without asking the store of secrets.
func loadFiles(o options.Options) (*profiles.Profile, error) {
	request, err := o.Request()
	if err != nil {
		return nil, err
	}
	return profiles.Load(request)
}
