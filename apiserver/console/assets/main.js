// Pages work without any of this; it keeps them current.

import { sampleUsage } from "./charts.js";
import { listenForKeys } from "./keys.js";
import { keepCurrent } from "./live.js";
import { followLog } from "./logs.js";

listenForKeys();
keepCurrent(followLog);
sampleUsage();
