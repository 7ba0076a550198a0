package profiles

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
)

// builtinAgents are in the order of the manual.
var builtinAgents = []string{"claude", "codex", "gemini", "opencode"}

// Agents returns the names of the built-in agents, and then of the user's.
func Agents(request Request) ([]string, error) { return newLoader(request).agentNames() }

func (ld *loader) agentNames() ([]string, error) {
	names := slices.Clone(builtinAgents)
	profiles, err := ld.userNames()
	for _, profile := range profiles {
		name, ok := strings.CutPrefix(profile, AgentPrefix)
		if !ok || slices.Contains(names, name) {
			continue
		}
		// One that cannot be read is listed, so that the user hears why.
		if layers, err := ld.agentLayers(name); err != nil || definesAgent(layers) {
			names = append(names, name)
		}
	}
	return names, err
}

// agentLayers returns the built-in profile of that agent and then the user's, each after what it extends.
func (ld *loader) agentLayers(name string) (layers []*layer, err error) {
	if slices.Contains(builtinAgents, name) {
		top, err := ld.open(AgentPrefix+name, "", false)
		if err != nil {
			return nil, err
		}
		c, err := ld.follow(top)
		if err != nil {
			return nil, err
		}
		layers = c.layers
	}
	if ld.ConfigDir == "" || namesFile(name) {
		return layers, nil
	}
	own, err := ld.readOptional(ld.ConfigDir+"/"+profilesFolder, AgentPrefix+name+".json")
	return append(layers, own...), err
}

func definesAgent(layers []*layer) bool {
	return slices.ContainsFunc(layers, func(l *layer) bool {
		_, found := l.find("agent", "program")
		return found
	})
}

// applyAgentLayers comes first, so that the user's settings and the project's file have their say over an agent's
// profile as they do over workspace-write. A requested profile that is an agent's stands for "default" on top of it.
func (ld *loader) applyAgentLayers() (name string, err error) {
	name, byProfile := strings.CutPrefix(ld.profile.Name, AgentPrefix)
	i := slices.IndexFunc(ld.Flags, func(f Flag) bool { return f.Name == AgentFlag })
	if i >= 0 {
		name, byProfile = ld.Flags[i].Value, byProfile && name == ld.Flags[i].Value
	} else if !byProfile {
		return "", nil
	}
	layers, err := ld.agentLayers(name)
	switch {
	case err != nil:
		return "", err
	case !definesAgent(layers) && i < 0:
		return "", nil
	case !definesAgent(layers):
		names, _ := ld.agentNames() // the built-in ones are there regardless
		return "", fault.New("no agent is named "+quote(name), "did you mean "+quote(fault.Nearest(name, names))+
			`? See cordon agent list; to add one, give "agent": {"program": …} in `+ld.userPath(AgentPrefix+"NAME"))
	case byProfile:
		ld.profile.Name = defaultName
	}
	return name, ld.apply(append([]*layer{baseLayer()}, layers...)...)
}

// finishAgent comes after the files, and before the flags. own is the number of the agent's last layer.
func (ld *loader) finishAgent(name string, own int) error {
	p := ld.profile
	if name == "" {
		p.Agent = nil // a profile that only extends an agent's has no name to keep state under
		return nil
	}
	// A list such as ci's drops the caller's variables. It does not mean those without which the agent fails.
	for i, r := range p.Env {
		if r.Kind == EnvSet && r.Origin.Layer <= own {
			p.Env[i].Origin.Layer = ld.layerNumber()
		}
	}
	p.Agent.Name = name
	p.lendLogins(ld.Flags)
	return p.Agent.fill()
}

// findAgentSetting returns any setting of the agent section.
func (l *layer) findAgentSetting() (setting, bool) {
	i := slices.IndexFunc(l.settings, func(s setting) bool { return s.key.section == "agent" })
	if i < 0 {
		return setting{}, false
	}
	return l.settings[i], true
}
