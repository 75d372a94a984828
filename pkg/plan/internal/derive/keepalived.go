package derive

// keepalivedAtStart matches the settings that keepalived refuses to alter on a reload.
var keepalivedAtStart = lazyRegexp(`^(net_namespace\w*|instance|use_pid_dir|nftables\w*|vrrp_iptables|vrrp_ipsets)\b.*`)

// keepalivedTest goes by what the test prints. Its exit status also counts the
// complaints left out here, which many working configs draw, and then hides the others.
const keepalivedTest = "! keepalived --config-test 2>&1 | grep -Ev 'script_security not enabled|keepalived_script|Truncating auth_pass|max_auto_priority'"

// deriveKeepalived checks the config, since a reload passes over a bad line, and restarts for what a reload cannot alter.
func deriveKeepalived(c *Context) {
	if c.Installed("keepalived") {
		c.validate("/etc/keepalived/keepalived.conf", "sh", "-c", keepalivedTest)
	}
	if c.changesAny(keepalivedAtStart()) {
		c.restart("a reload does not apply that", "keepalived.service")
	}
}
