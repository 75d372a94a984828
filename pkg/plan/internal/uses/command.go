package uses

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
)

var shells = []string{"sh", "bash", "dash", "ash", "ksh", "mksh", "zsh"}

// wrappers maps each program that runs another to its short flags that take a value.
var wrappers = map[string]string{
	"sudo": "ugCDhp", "doas": "u", "env": "uC", "exec": "a", "command": "", "builtin": "", "nohup": "", "setsid": "", "time": "", "busybox": "",
	"nice": "n", "ionice": "cn", "chrt": "", "taskset": "", "stdbuf": "ioe", "timeout": "sk", "xargs": "InPd", "flock": "wE", "chroot": "",
	"su": "sgG", "runuser": "usgG", "setpriv": "", "nsenter": "t", "unshare": "", "systemd-inhibit": "", "systemd-cat": "tp", "systemd-run": "upEM",
}

// interpreters maps a program to the extension of the modules that its script may import from its own directory.
var interpreters = map[string]string{"python": ".py", "node": ".js", "ruby": ".rb", "perl": ".pm", "php": ".php"}

// outputFlags maps a program to the flags whose value it writes to.
var outputFlags = map[string][]string{
	"curl": {"-o", "--output", "--output-dir"}, "wget": {"-O", "--output-document", "-P", "--directory-prefix"},
	"tar": {"-C", "--directory"}, "unzip": {"-d"}, "openssl": {"-out", "-keyout"}, "ssh-keygen": {"-f"},
	"gpg": {"-o", "--output"}, "age": {"-o", "--output"}, "sops": {"--output"}, "dd": {"of"},
}

// command records what one command reads, writes and starts.
func (p *process) command(argv []string) {
	if len(argv) == 0 {
		return
	}
	name, args := path.Base(argv[0]), argv[1:]
	_, wraps := wrappers[name]
	if isReboot(name, args) {
		p.reboot()
	}
	switch ran := p.program(argv[0], args, false); {
	case wraps && !ran:
		p.wrapped(name, args)
	case slices.Contains(shells, name):
		p.shell(args)
	case name == "podman" || name == "docker" || name == "nerdctl":
		p.containerTool(args)
	case name == "docker-compose" || name == "podman-compose":
		p.compose(args)
	case name == "systemctl":
		p.systemctl(args)
	default:
		p.interpreted(name, args)
		p.arguments(name, args)
	}
}

// program records the file that a command runs, and reads it if it is a script of the config's or the administrator's.
func (p *process) program(word string, args []string, byShell bool) (declared bool) {
	candidates := []string{word}
	if !strings.Contains(word, "/") && !byShell {
		candidates = nil
		for _, dir := range slices.Concat(strings.Split(p.env["PATH"], ":"), ProgramDirs[:], []string{"/opt/bin"}) {
			// A script has many commands, of which only the declared ones can change.
			if file := dir + "/" + word; path.IsAbs(dir) && (p.source.unit != "" || p.files.find(file) != "") {
				candidates = append(candidates, file)
			}
		}
	}
	for _, candidate := range candidates {
		if file := p.files.findProgram(p.note(candidate, use{link: Beneath})); file != "" && !declared {
			p.runScript(file, args)
			declared = true
		}
	}
	return declared
}

// wrapped skips a wrapper's own flags and operands, and reads the command that follows.
func (p *process) wrapped(name string, args []string) {
	// These take a lock file, a root or a user before the command.
	operand := name == "flock" || name == "chroot" || name == "su"
	inner := *p
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case name == "command" && (arg == "-v" || arg == "-V"):
			return
		case name == "systemd-run" && strings.HasPrefix(arg, "--on-calendar"):
			// The command runs later, and reads its files then.
			return
		case (arg == "-c" || arg == "--command") && (name == "flock" || name == "su" || name == "runuser"):
			inner.shell(args[i:])
			return
		case len(arg) == 2 && arg[0] == '-' && strings.Contains(wrappers[name], arg[1:]):
			i++
		case strings.HasPrefix(arg, "-") || arg == "" || '0' <= arg[0] && arg[0] <= '9':
		case strings.Contains(arg, "=") && !path.IsAbs(arg):
			variable, value, _ := strings.Cut(arg, "=")
			inner.env = maps.Clone(inner.env)
			inner.env[variable] = value
			p.readArgument(value)
		case operand || name == "runuser" && slices.Contains(args[i:], "-c"):
			operand = false
		default:
			inner.command(args[i:])
			return
		}
	}
}

// shell reads the string after -c, or else the script that a shell is given.
func (p *process) shell(args []string) {
	inline := false
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case strings.HasPrefix(arg, "--"):
			inline = inline || arg == "--command"
		case strings.HasPrefix(arg, "-"):
			inline = inline || strings.Contains(arg, "c")
			if strings.HasSuffix(arg, "o") {
				i++
			}
		case inline:
			p.runShell(p.parseInline(arg), args[i+1:])
			return
		default:
			p.program(arg, args[i+1:], true)
			p.arguments("", args[i+1:])
			return
		}
	}
}

// interpreted reads the script of a program such as python3, and counts the modules beside it.
func (p *process) interpreted(name string, args []string) {
	ext, scripts := interpreters[strings.TrimRight(name, "0123456789.")], operands(args)
	if ext == "" || len(scripts) == 0 {
		return
	}
	if script := p.resolve(scripts[0]); p.files.find(script) != "" {
		p.program(script, scripts[1:], true)
		if dir := path.Dir(script); !isBroad(canonical(dir)) {
			p.note(dir+"/*"+ext, use{link: Mentioned})
		}
	}
}

func operands(args []string) []string {
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "-") })
}

// arguments records the paths among a program's arguments. Those of a program that is not known count as read.
func (p *process) arguments(name string, args []string) {
	tool, _, _ := strings.Cut(name, ".")
	switch tool {
	case "echo", "printf", "logger", "mkdir", "rmdir", "rm", "touch", "truncate", "shred", "mktemp", "mkfs", "mkswap", "wipefs",
		"umount", "mountpoint", "findmnt", "df", "du", "dirname", "basename", "semanage", "useradd", "usermod":
	case "chown", "chgrp", "chmod", "chcon", "restorecon", "setfacl", "chattr", "test", "[", "stat", "ls":
		// These bear on a file that they name, and do not read what a directory holds.
		for _, arg := range args {
			p.note(arg, use{link: Touched})
		}
	case "tee":
		for _, arg := range operands(args) {
			p.write(arg)
		}
	case "cp", "mv", "install", "rsync", "scp", "ln", "mount":
		p.copies(tool, args)
	case "find":
		if !slices.Contains(args, "-delete") && !slices.Contains(args, "rm") {
			p.arguments("", args)
		}
	default:
		for i := 0; i < len(args); i++ {
			switch flag, value, joined := strings.Cut(args[i], "="); {
			case !isOutputFlag(name, flag):
				p.readArgument(args[i])
			case joined:
				p.write(value)
			case i+1 < len(args):
				i++
				p.write(args[i])
			}
		}
	}
}

// isOutputFlag also knows a short flag at the end of a group, as in curl -fsSLo.
func isOutputFlag(name, flag string) bool {
	if len(flag) > 2 && flag[0] == '-' && flag[1] != '-' && (name == "curl" || name == "wget") {
		flag = "-" + flag[len(flag)-1:]
	}
	return slices.Contains(outputFlags[name], flag)
}

// copies reads the arguments of a program whose last operand is its destination.
func (p *process) copies(name string, args []string) {
	files := operands(args)
	if i := slices.Index(args, "-t"); i >= 0 && i+1 < len(args) && (name == "cp" || name == "mv" || name == "install") {
		files = append(operands(slices.Concat(args[:i], args[i+2:])), args[i+1])
	}
	if len(files) < 2 || name == "install" && slices.Contains(args, "-d") {
		return
	}
	destination := files[len(files)-1]
	for _, file := range files[:len(files)-1] {
		p.read(file)
		p.write(destination + "/" + path.Base(file))
	}
	p.write(destination)
}

func (p *process) systemctl(args []string) {
	words := operands(args)
	if len(words) == 0 || slices.Contains(args, "--user") {
		return
	}
	if !slices.Contains([]string{"start", "restart", "isolate"}, words[0]) && (words[0] != "enable" || !slices.Contains(args, "--now")) {
		return
	}
	for _, name := range words[1:] {
		if !unit.ValidName(name) {
			name += ".service"
		}
		if IsShutdownUnit(name) {
			p.reboot()
		} else if unit.ValidName(name) && !p.endless {
			p.source.starts = append(p.source.starts, name)
		}
	}
}
