//! Reads a pickle as data. Nothing is ever called: a call is recorded, and only if its function is
//! one that PyTorch or NumPy use to rebuild their own values.

use std::collections::HashMap;

use super::damaged;
use crate::models::ImportError;

const MAX_OBJECTS: usize = 5_000_000;
const REBUILDERS: [&str; 11] = [
    "collections.OrderedDict",
    "torch._utils._rebuild_tensor_v2",
    "torch._utils._rebuild_parameter",
    "torch.device",
    "torch.Size",
    "_codecs.encode",
    "numpy.dtype",
    "numpy.ndarray",
    "numpy.core.multiarray.scalar",
    "numpy.core.multiarray._reconstruct",
    "__builtin__.set",
];

/// An object's place in [`Pickle::objects`]. Objects refer to each other this way, so sharing,
/// cycles and depth cost nothing.
pub type Id = usize;

pub enum Object {
    Integer(i64),
    Text(String),
    Global(String),
    /// A tuple or a list.
    Sequence(Vec<Id>),
    /// Keys and values in turn.
    Dictionary(Vec<Id>),
    Call {
        function: Id,
        arguments: Id,
    },
    /// A reference to data outside the pickle.
    Persistent(Id),
    /// None, a float, bytes: what an import has no use for.
    Other,
}

pub struct Pickle {
    objects: Vec<Object>,
    pub root: Id,
}

#[derive(Default)]
struct Machine {
    objects: Vec<Object>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

impl Pickle {
    pub fn read(mut bytes: &[u8]) -> Result<Self, ImportError> {
        let mut machine = Machine::default();
        let malformed = || damaged("its pickle is malformed");
        loop {
            match *bytes.split_off_first().ok_or_else(malformed)? {
                b'.' => {
                    return Ok(Self {
                        root: machine.stack.pop().ok_or_else(malformed)?,
                        objects: machine.objects,
                    });
                }
                opcode => machine.step(opcode, &mut bytes).ok_or_else(malformed)?,
            }
            if let Some(Object::Global(name)) = machine.objects.last() {
                let is_storage = name
                    .strip_prefix("torch.")
                    .is_some_and(|class| class.ends_with("Storage") && !class.contains('.'));
                if !is_storage && !REBUILDERS.contains(&name.replace("numpy._core", "numpy.core").as_str()) {
                    return Err(ImportError::UnsafeCheckpoint(format!(
                        "{:.80}",
                        name.escape_debug().to_string()
                    )));
                }
            }
            if machine.objects.len().max(machine.stack.len()).max(machine.marks.len()) > MAX_OBJECTS {
                return Err(damaged(format!("its pickle has over {MAX_OBJECTS} objects")));
            }
        }
    }

    pub fn get(&self, id: Id) -> &Object {
        self.objects.get(id).unwrap_or(&Object::Other)
    }

    pub fn text(&self, id: Id) -> Option<&str> {
        match self.get(id) {
            Object::Text(text) | Object::Global(text) => Some(text),
            _ => None,
        }
    }

    pub fn count(&self, id: Id) -> Option<usize> {
        match self.get(id) {
            Object::Integer(number) => usize::try_from(*number).ok(),
            _ => None,
        }
    }

    pub fn items(&self, id: Id) -> &[Id] {
        match self.get(id) {
            Object::Sequence(items) => items,
            _ => &[],
        }
    }

    /// A dictionary's entries that have text for a key.
    pub fn entries(&self, id: Id) -> impl Iterator<Item = (&str, Id)> {
        let pairs = match self.get(id) {
            Object::Dictionary(pairs) => pairs.as_chunks().0,
            _ => &[],
        };
        pairs.iter().filter_map(|[key, value]| Some((self.text(*key)?, *value)))
    }

    pub fn entry(&self, id: Id, key: &str) -> Option<Id> {
        self.entries(id).find(|(own, _)| *own == key).map(|(_, value)| value)
    }
}

impl Machine {
    /// The opcodes of protocols 2 to 4 that plain data needs, as Python's `pickletools` names them.
    fn step(&mut self, opcode: u8, bytes: &mut &[u8]) -> Option<()> {
        let object = match opcode {
            // PROTO, FRAME
            0x80 => return number(bytes, 1).map(drop),
            0x95 => return number(bytes, 8).map(drop),
            // MARK
            b'(' => {
                self.marks.push(self.stack.len());
                return Some(());
            }
            // BINPUT, LONG_BINPUT, MEMOIZE
            b'q' | b'r' | 0x94 => {
                let key = if opcode == 0x94 {
                    self.memo.len() as u64
                } else {
                    number(bytes, if opcode == b'q' { 1 } else { 4 })?
                };
                self.memo.insert(key, *self.stack.last()?);
                return Some(());
            }
            // BINGET, LONG_BINGET
            b'h' | b'j' => {
                self.stack.push(*self.memo.get(&number(bytes, if opcode == b'h' { 1 } else { 4 })?)?);
                return Some(());
            }
            // APPEND, SETITEM, APPENDS, SETITEMS
            b'a' => return self.extend(self.stack.len().checked_sub(1)?),
            b's' => return self.extend(self.stack.len().checked_sub(2)?),
            b'e' | b'u' => return self.marks.pop().and_then(|mark| self.extend(mark)),
            // BUILD: the state is of no use here.
            b'b' => return self.stack.pop().map(drop),
            // NONE, NEWTRUE, NEWFALSE, BINFLOAT, LONG1, SHORT_BINBYTES, BINBYTES
            b'N' | 0x88 | 0x89 => Object::Other,
            b'G' => number(bytes, 8).map(|_| Object::Other)?,
            0x8a | b'C' => counted(bytes, 1).map(|_| Object::Other)?,
            b'B' => counted(bytes, 4).map(|_| Object::Other)?,
            // BININT1, BININT2, BININT
            b'K' => Object::Integer(number(bytes, 1)? as i64),
            b'M' => Object::Integer(number(bytes, 2)? as i64),
            b'J' => Object::Integer((number(bytes, 4)? as i32).into()),
            // BINUNICODE, SHORT_BINUNICODE
            b'X' | 0x8c => Object::Text(
                String::from_utf8_lossy(counted(bytes, if opcode == b'X' { 4 } else { 1 })?).into(),
            ),
            // EMPTY_DICT, EMPTY_LIST, EMPTY_TUPLE, TUPLE1 to TUPLE3, TUPLE
            b'}' => Object::Dictionary(Vec::new()),
            b']' | b')' => Object::Sequence(Vec::new()),
            0x85..=0x87 => {
                Object::Sequence(self.take(self.stack.len().checked_sub(usize::from(opcode - 0x84))?)?)
            }
            b't' => Object::Sequence(self.marks.pop().and_then(|mark| self.take(mark))?),
            // GLOBAL, INST, STACK_GLOBAL
            b'c' | b'i' => Object::Global(format!("{}.{}", line(bytes)?, line(bytes)?)),
            0x93 => match [self.stack.pop()?, self.stack.pop()?].map(|id| &self.objects[id]) {
                [Object::Text(name), Object::Text(module)] => {
                    Object::Global(format!("{module:.100}.{name:.100}"))
                }
                _ => return None,
            },
            // BINPERSID, REDUCE
            b'Q' => Object::Persistent(self.stack.pop()?),
            b'R' => match (self.stack.pop()?, self.stack.pop()?) {
                (_, function) if matches!(&self.objects[function], Object::Global(name) if name == REBUILDERS[0]) => {
                    Object::Dictionary(Vec::new())
                }
                (arguments, function) => Object::Call { function, arguments },
            },
            _ => return None,
        };
        self.stack.push(self.objects.len());
        self.objects.push(object);
        Some(())
    }

    fn take(&mut self, from: usize) -> Option<Vec<Id>> {
        (from <= self.stack.len()).then(|| self.stack.split_off(from))
    }

    /// Moves the stack's items from `from` on into the container below them.
    fn extend(&mut self, from: usize) -> Option<()> {
        let items = self.take(from)?;
        match &mut self.objects[*self.stack.last()?] {
            Object::Sequence(held) | Object::Dictionary(held) => held.extend(items),
            _ => return None,
        }
        Some(())
    }
}

fn number(bytes: &mut &[u8], width: usize) -> Option<u64> {
    Some(bytes.split_off(..width)?.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}

fn counted<'a>(bytes: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
    let length = number(bytes, width)?;
    bytes.split_off(..length as usize)
}

fn line<'a>(bytes: &mut &'a [u8]) -> Option<std::borrow::Cow<'a, str>> {
    let line = bytes.split_off(..=memchr::memchr(b'\n', bytes)?)?;
    Some(String::from_utf8_lossy(&line[..line.len() - 1]))
}
