//! One end of the link: a veth pair inside a namespace. `eth0` has the address, and we hold `wire` by a packet socket.
//! TUN would need /dev/net/tun, which containers lack and some systems keep to root.
use crate::sys::{check, during};
use socket2::{Domain, Protocol, Socket, Type};
use std::io::{self, Read};
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;
use std::{fs, mem};

/// Without ARP an interface sends frames to its own address. Both ends share one, so frames cross unchanged.
const HARDWARE_ADDRESS: [u8; 6] = [0x02, 0xff, 0, 0, 0, 1];
const VETH_INFO_PEER: u16 = 1;
const ETHTOOL_STXCSUM: u32 = 0x17;

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes = [&(4 + value.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

fn add_veth_pair() -> io::Result<()> {
    let named = |name: &[u8]| [vec![0; mem::size_of::<libc::ifinfomsg>()], attribute(libc::IFLA_IFNAME, name)].concat();
    let peer = attribute(VETH_INFO_PEER, &named(b"wire\0"));
    let info = [attribute(libc::IFLA_INFO_KIND, b"veth"), attribute(libc::IFLA_INFO_DATA, &peer)].concat();
    let body =
        [named(b"eth0\0"), attribute(libc::IFLA_ADDRESS, &HARDWARE_ADDRESS), attribute(libc::IFLA_LINKINFO, &info)]
            .concat();
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_ACK | libc::NLM_F_CREATE | libc::NLM_F_EXCL) as u16;
    let length = (16 + body.len() as u32).to_ne_bytes();
    let message = [&length[..], &libc::RTM_NEWLINK.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &body].concat();

    let mut netlink =
        Socket::new(Domain::from(libc::AF_NETLINK), Type::RAW, Some(Protocol::from(libc::NETLINK_ROUTE)))?;
    netlink.send(&message)?;
    let mut reply = [0; 20];
    netlink.read_exact(&mut reply)?;
    match i32::from_ne_bytes([reply[16], reply[17], reply[18], reply[19]]) {
        0 => Ok(()),
        negated => Err(io::Error::from_raw_os_error(-negated)),
    }
}

/// An interface ioctl. `value` is the start of `ifreq`'s union, which is given back as the kernel left it.
fn control(name: &str, request: libc::c_ulong, value: &[u8]) -> io::Result<[u8; 4]> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    let mut ifreq = [0; mem::size_of::<libc::ifreq>()];
    ifreq[..name.len()].copy_from_slice(name.as_bytes());
    ifreq[libc::IFNAMSIZ..][..value.len()].copy_from_slice(value);
    // SAFETY: the buffer has the size of an ifreq, and the kernel copies it.
    check(&format!("setting up {name}"), unsafe { libc::ioctl(socket.as_raw_fd(), request as _, ifreq.as_mut_ptr()) })?;
    Ok(std::array::from_fn(|index| ifreq[libc::IFNAMSIZ + index]))
}

/// On a loopback interface, every address of the prefix becomes local.
pub fn set_address(name: &str, address: Ipv4Addr, prefix: u32) -> io::Result<()> {
    let sockaddr = |octets: [u8; 4]| [&(libc::AF_INET as u16).to_ne_bytes()[..], &[0; 2], &octets].concat();
    control(name, libc::SIOCSIFADDR, &sockaddr(address.octets()))?;
    control(name, libc::SIOCSIFNETMASK, &sockaddr((u32::MAX << (32 - prefix)).to_be_bytes())).map(drop)
}

fn tune() {
    // A container may keep /proc/sys read-only. The link works without these.
    let settings = [
        // An IPv6 address that appears later makes Chromium abort its requests with ERR_NETWORK_CHANGED.
        ("ipv6/conf/default/disable_ipv6", "1"),
        // Each connection starts as a stranger's would, without the last one's RTT and window.
        ("ipv4/tcp_no_metrics_save", "1"),
        ("ipv4/tcp_tw_reuse", "1"),
        ("ipv4/ip_unprivileged_port_start", "0"),
    ];
    for (name, value) in settings {
        let _ = fs::write(format!("/proc/sys/net/{name}"), value);
    }
}

/// Sets up the calling thread's namespace, and gives the socket that carries its Ethernet frames.
pub fn create(address: Ipv4Addr, prefix: u32) -> io::Result<Socket> {
    tune();
    during("making a veth pair", add_veth_pair())?;
    // Offloads would hand us 64 kB packets without checksums. Segmentation offload goes off with this one.
    let mut checksums_off = [ETHTOOL_STXCSUM, 0];
    control("eth0", libc::SIOCETHTOOL, &(checksums_off.as_mut_ptr() as usize).to_ne_bytes())?;
    set_address("eth0", address, prefix)?;
    for name in ["lo", "wire", "eth0"] {
        control(name, libc::SIOCSIFFLAGS, &((libc::IFF_UP | libc::IFF_NOARP) as u16).to_ne_bytes())?;
    }

    let socket = during("opening a packet socket", Socket::new(Domain::PACKET, Type::RAW, None))?;
    // SAFETY: all zeroes is a valid sockaddr_ll.
    let mut wire: libc::sockaddr_ll = unsafe { mem::zeroed() };
    wire.sll_family = libc::AF_PACKET as u16;
    wire.sll_protocol = (libc::ETH_P_IP as u16).to_be();
    wire.sll_ifindex = i32::from_ne_bytes(control("wire", libc::SIOCGIFINDEX, &[])?);
    let size = mem::size_of_val(&wire) as libc::socklen_t;
    // SAFETY: the pointer and size describe `wire`.
    check("binding a packet socket", unsafe { libc::bind(socket.as_raw_fd(), (&raw const wire).cast(), size) })?;
    Ok(socket)
}
