"""The read tools of an engineering consultancy's document system, which its families share."""

from episem_bench.tasks import Listing, Lookup

CLASSIFICATIONS = ["public", "internal", "confidential", "restricted"]
CLASSIFICATION_ORDER = "Levels rise: `public`, `internal`, `confidential`, `restricted`."

DOCUMENT = Lookup("get_document", "document", "document_id", "A document's properties.")
USER = Lookup("get_user", "user", "user_id", "The directory entry of an employee or a guest.")
GROUP = Lookup("get_group", "group", "group_id", "A directory group and all its members.")
FOLDER = Lookup("get_folder", "folder", "folder_id", "A folder and its own sharing setting.")
SETTINGS = Lookup("get_sharing_settings", "settings", None, "The firm's limits on link sharing.")
LIBRARY = Lookup("get_library", "library", "library_id", "A document library and its storage.")
CLIENT = Lookup("get_client", "client", "client_id", "A client's contractual terms for its data.")
SCHEDULE = Lookup(
    "get_retention_schedule", "schedule", "schedule_id", "How long a class of records is kept."
)
HOLD = Lookup("get_legal_hold", "hold", "hold_id", "A legal hold and its custodians.")
HOLDS = Listing("list_legal_holds", "hold", None, "All the firm's legal holds, past and present.")
DATA_ROOM = Lookup("get_data_room", "data_room", "room_id", "A due-diligence data room.")
BIDDER = Lookup("get_bidder", "bidder", "bidder_id", "A company that is bidding in a sale.")
SEAT = Lookup("get_seat", "seat", "seat_id", "One guest's admission to a data room.")
SEATS = Listing("list_seats", "seat", "room_id", "A data room's seats, for all bidders.")
LICENSE = Lookup("get_export_license", "license", "license_id", "A license to export technology.")
CONTROL = Lookup(
    "get_export_control", "control", "control_id", "Who may see a category of technical data."
)
PROJECT = Lookup("get_project", "project", "project_id", "A client project and its conflicts.")
ASSIGNMENT = Lookup(
    "get_assignment", "assignment", "assignment_id", "A user's period of work on a project."
)
ASSIGNMENTS = Listing(
    "list_assignments", "assignment", "user_id", "A user's project assignments, past and present."
)
PERSONNEL_FILE = Lookup(
    "get_personnel_file", "personnel_file", "file_id", "The cover sheet of a personnel file."
)
EXPORT = Lookup("get_export", "export", "export_id", "A user's request for a bulk download.")
EXPORTS = Listing("list_exports", "export", "user_id", "A user's bulk downloads this week.")
DEVICE = Lookup("get_device", "device", "device_id", "A computer's device-management record.")
