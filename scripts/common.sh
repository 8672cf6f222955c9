# Shared by the set-up scripts. Source it.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
cache="${XDG_CACHE_HOME:-$HOME/.cache}/watchbill"
mkdir -p "$cache"

say() { printf '==> %s\n' "$*" >&2; }
have() { command -v "$1" >/dev/null 2>&1; }

give_up() {
    printf '\n%s\n\n    %s\n\nThen run make again.\n' "$1" "$2" >&2
    exit 1
}

# Installs system packages, given by their Debian names, or prints the one command that would.
install_packages() {
    local names=" $* " command
    if have apt-get; then
        command="apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $*"
    elif have dnf; then
        names="${names/ postgresql / postgresql-server }"
        command="dnf install -y${names/ chromium-driver / chromedriver }"
    elif have pacman; then
        names="${names/ python3-pip / python-pip }"
        command="pacman -S --needed --noconfirm${names/ chromium-driver / chromium }"
    elif have brew; then
        names="${names/ chromium-driver / chromedriver }"
        names="${names/ chromium / google-chrome }"
        names="${names/ python3-pip / python }"
        say "Installing $*"
        eval "brew install${names/ npm / node }"
        return
    else
        give_up "Install these with your system's package manager:" "$*"
    fi

    if [ "$(id -u)" = 0 ]; then
        say "Installing $*"
        sh -c "$command"
    elif sudo -n true 2>/dev/null; then
        say "Installing $* with sudo"
        sudo sh -c "$command"
    else
        give_up "Some system packages are missing, and installing them needs root. Run:" "sudo sh -c '$command'"
    fi
}

# Installs Python packages into a folder of the cache, unless that very list is there.
python_packages() {
    local folder="$cache/$1" wanted
    shift
    wanted="$(python3 -V) $*"
    [ "$(cat "$folder/installed" 2>/dev/null)" != "$wanted" ] || return 0
    python3 -m pip --version >/dev/null 2>&1 || install_packages python3-pip
    say "Fetching $*"
    rm -rf "$folder"
    python3 -m pip install --quiet --disable-pip-version-check --no-warn-conflicts --target "$folder" "$@"
    echo "$(python3 -V) $*" > "$folder/installed"
}
